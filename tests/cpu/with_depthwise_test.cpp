// A convolution with a depthwise layer in its tasks must give the bits of the two apart, which conv_test.cpp checks.
#include <fmt/core.h>

#include "conformance/layers.h"
#include "cpu/harness.h"
#include "cpu/kernels/depthwise_bands.h"
#include "quant/quantize.h"

namespace nybble::test {
namespace {

struct PackedCase {
  PackedCase(const Case& test, const cpu::Method& its_method, const cpu::Target& target)
      : method(its_method), step(make_step(test)), inputs(test.inputs) {
    const PackedWeights packed = method.pack(step, test.weights.value(), target, 1);
    step.weights = packed.format;
    inputs[kWeightsInput] = packed.memory;
  }

  Tensor run(const cpu::Target& target) const {
    const Problem problem = problem_of(step, 1);
    return run_launch(*method.kernels.back().bind(problem, target), problem, inputs).at(0);
  }

  const cpu::Method& method;
  Step step;
  std::vector<std::optional<Tensor>> inputs;
};

void expect_same_bits_together(const PackedCase& first, PackedCase second, const cpu::Target& target) {
  second.inputs[Conv::kX] = first.run(target);
  const std::vector<float> want = to_vector<float>(second.run(target));
  second.inputs[Conv::kX].reset();
  std::vector<std::optional<Tensor>> inputs = first.inputs;
  inputs.insert(inputs.end(), second.inputs.begin(), second.inputs.end());
  const std::optional<size_t> residual = second.inputs[Conv::kResidual]
                                             ? std::optional<size_t>(size_t{Conv::kInputCount} + Conv::kResidual)
                                             : std::nullopt;

  for (const auto& [threads, band_pixels] : {std::pair{1, 0}, {3, 1}, {2, 60}}) {
    Problem problem = problem_of(first.step, threads);
    Problem depthwise = problem_of(second.step, threads);
    problem.block_rows = depthwise.block_rows = band_pixels;
    ASSERT_TRUE(cpu::DepthwiseBands::can_follow(problem, depthwise, target));
    const auto both = first.method.bind_with_depthwise(problem, depthwise, target);
    EXPECT_EQ(to_vector<float>(run_launch(*both, depthwise, inputs, residual).at(0)), want) << threads << " threads";
  }
}

struct Pair {
  Layer first;
  Window depthwise;
};

TEST(WithDepthwise, GivesTheBitsOfTheTwoLayers) {
  const std::vector<Pair> pairs = {
      {{"a MobileNet block", {1, 9, 17, 16}, 70, window({1, 1})}, window({3, 3}, {}, {1, 1}, {1, 1})},
      {{"stride 2, in a batch", {2, 8, 15, 24}, 33, window({1, 1})}, window({3, 3}, {2, 2}, {0, 0}, {1, 1})},
      {{"a stem", {1, 21, 13, 3}, 20, window({3, 3}, {2, 2}, {1, 1}, {1, 1})}, window({5, 5}, {}, {4, 2}, {0, 2})},
      {{"several slabs", {1, 5, 3, 300}, 9, window({1, 1})}, window({2, 7}, {}, {1, 3}, {1, 9})},
      {{"lines that nothing reads", {1, 12, 6, 17}, 16, window({1, 1})}, window({2, 5}, {4, 2}, {0, 2}, {0, 2})},
  };
  const cpu::Method& depthwise = *std::ranges::find(cpu::methods(), "depthwise", &cpu::Method::name);
  uint32_t seed = 0;
  for (const Pair& pair : pairs) {
    for (const auto& [bits, has_grid] : {std::pair{0, false}, {4, false}, {8, false}, {8, true}, {4, true}}) {
      if (++seed % 4 != 1 && is_sample_run()) continue;
      Weights weights = float_weights(pair.first, DType::float32, seed);
      if (bits != 0) weights = quantize(weights, {bits, kWholeRow, true}, 1);
      Case first = conv_case(pair.first, weights, seed);
      first.inputs[Conv::kResidual] = first.inputs[Conv::kGate] = std::nullopt;
      if (has_grid) {
        first.inputs[Conv::kUnit] = Tensor::from<float>({0.013f}, {});
        first.inputs[Conv::kZero] = Tensor::from<float>({100}, {});
      }
      const Layer layer = {"", run_reference(first)[0].shape(), pair.first.outputs, pair.depthwise, pair.first.outputs};
      const DType type = seed % 2 == 0 ? DType::float16 : DType::float32;
      const Case second = conv_case(layer, float_weights(layer, type, seed), seed + 1);

      for (const cpu::Routines& routines : cpu_subject().routines()) {
        const cpu::Target target = {routines};
        for (const cpu::Method& method : cpu::methods()) {
          if (method.bind_with_depthwise == nullptr || !method.supports(make_step(first), target)) continue;
          SCOPED_TRACE(fmt::format("{}, {} bits, {} on {}", pair.first.why, bits, method.name, routines.isa));
          expect_same_bits_together({first, method, target}, {second, depthwise, target}, target);
        }
      }
    }
  }
}

}  // namespace
}  // namespace nybble::test
