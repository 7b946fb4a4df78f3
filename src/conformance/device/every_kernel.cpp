// Tiny, awkward cases that together reach every row of the table, and that a simulator can afford. A kernel that is
// added to the table fails here until some case reaches it.
#include "base/error.h"
#include "conformance/device/suites.h"
#include "conformance/device/tiny_cases.h"
#include "conformance/layers.h"
#include "quant/quantize.h"

namespace nybble::conformance {
namespace {

constexpr double kFewRoundings = 64 * kEpsilon;

void expect_right_tiny_layer(DeviceSubject& subject, const Layer& layer, DType dtype, int bits, uint32_t seed) {
  Weights weights = float_weights(layer, dtype, seed);
  if (bits != 0) weights = quantize(weights, {bits, layer.x.back() > 16 ? 16 : kWholeRow, seed % 3 == 0}, 1);
  const Note note(subject, fmt::format("{} with {}", shape_text(layer.x), weights.format.text()));
  subject.expect_right_layer(conv_case(layer, weights, seed), weights);
}

void every_kernel_of_layers(DeviceSubject& subject) {
  const WithSettings settings(subject, {.runs_new_kernels = true});
  const Window padded = window({3, 3}, {}, {1, 1}, {1, 0});
  const std::vector<Layer> cases = {
      {"", {1, 100}, 12},
      {"", {2, 37}, 7},
      {"", {2, 72}, 7},
      {"", {3, 36}, 36},
      {"", {7, 20}, 5},
      {"", {9, 70}, 4},
      {"", {1, 3, 6, 8}, 6, padded},
      {"", {1, 3, 6, 8}, 8, padded, 8},
      {"", {1, 3, 3, 6}, 6, window({2, 2}), 2},
  };
  uint32_t seed = 0;
  for (const int bits : subject.is_sample() ? std::vector{3} : std::vector{2, 3, 4, 5, 6, 8}) {
    subject.forget_kernel_runs();
    for (const Layer& layer : cases) expect_right_tiny_layer(subject, layer, DType::float32, bits, ++seed);
    if (subject.backend().device().info().capability > 0) {
      const WithSettings low(subject, {.precision = Precision::low, .runs_new_kernels = true});
      for (const Layer& layer : {cases[1], cases[5]})
        expect_right_tiny_layer(subject, layer, DType::bfloat16, 0, ++seed);
      expect_right_tiny_layer(subject, cases[6], DType::float32, bits, ++seed);
    }
    subject.expect_every_kernel_to_have_run("conv");
  }
  if (!subject.is_sample()) {
    for (const Layer& layer : cases) expect_right_tiny_layer(subject, layer, DType::float32, 0, ++seed);
  }
  Weights floats = float_weights(cases[1], DType::float32, 1);
  floats.row_factors.clear();
  subject.expect_right_layer(input_weights_case(cases[1], floats, 1), floats);
  subject.expect_every_kernel_to_have_run("conv_of_inputs");
}

void every_kernel_of_other_steps(DeviceSubject& subject) {
  const WithSettings settings(subject, {.runs_new_kernels = true});
  for (const Case& test : tiny_cases_of_other_steps()) {
    const Note note(subject, name_of(test.op));
    const double roundings =
        test.weights && !test.weights->stack.empty() ? error_bound(test, test.weights->stack[0], "", 1) : 0;
    subject.expect_matches_reference(test, kFewRoundings, kFewRoundings, roundings);
  }
  if (subject.backend().device().info().capability >= gpu::kAmpere) {
    const WithSettings low(subject,
                           {.precision = Precision::low, .runs_new_kernels = true, .is_for_matrix_units = true});
    const Heads heads = {"", 5, 2, 1, 16};
    Case halves = {heads.plain(), random_inputs(heads, {1, heads.length}, 1)};
    Case wide = halves;
    for (const size_t input : {Attention::kKeys, Attention::kValues}) {
      halves.inputs[input] = halves.inputs[input].value().to(DType::float16);
      wide.inputs[input] = halves.inputs[input].value().to(DType::float32);
    }
    subject.for_each_method(halves, [&](const MethodResult& result) {
      subject.expect_close(result.outputs.at(0), run_reference(wide)[0],
                           [&](int64_t, double) { return kAttentionRoundings * result.rounding; });
    });
  }
  for (const gpu::Method& method : gpu::methods()) {
    if (!method.name.starts_with("conv")) subject.expect_every_kernel_to_have_run(method.name);
  }
}

}  // namespace

std::vector<DeviceSuite> every_kernel_suites() {
  return {
      {"GpuEveryKernel", "OfLayers", every_kernel_of_layers},
      {"GpuEveryKernel", "OfOtherSteps", every_kernel_of_other_steps},
  };
}

}  // namespace nybble::conformance
