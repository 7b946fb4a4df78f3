// Compiles the table's rows for NVIDIA's GPUs, which needs no driver. The tests of what they compute are the
// emulator's.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <set>

#include "conformance/attention.h"
#include "conformance/device/subject.h"
#include "conformance/device/tiny_cases.h"
#include "conformance/layers.h"
#include "conformance/random_blocks.h"
#include "gpu/drivers/cuda/compiler.h"
#include "gpu/drivers/cuda/driver.h"
#include "gpu/packing.h"
#include "quant/quantize.h"
#include "support/conformance.h"

namespace nybble::test {
namespace {

constexpr int kNewestRelease = 13;

class Nvrtc : public testing::Test {
 protected:
  // A sample compiles each row for one case, and for one GPU in turn.
  void compile_rows(const Case& test, DType cache_dtype = DType::float32) {
    const Step step = packed_step(test);
    Problem problem = problem_of(step, 1);
    problem.cache_dtype = cache_dtype;
    const auto method =
        std::ranges::find_if(gpu::methods(), [&](const gpu::Method& row) { return row.supports(step); });
    for (const gpu::Candidate& candidate : gpu::ranked_candidates(*method, problem, target_for(90))) {
      if (!rows_.insert(candidate.kernel).second && is_sample_run()) continue;
      // Rows with tiny work-groups are for CPUs, and may take any number of registers.
      const bool is_hot = (method->name == "conv" || method->name.ends_with("attention")) && candidate.group_size >= 32;
      SCOPED_TRACE(fmt::format("{} {}", candidate.kernel->name, step.weights ? step.weights->text() : ""));
      std::ranges::rotate(capabilities_, capabilities_.begin() + 1);
      for (const int capability : capabilities_) {
        const std::optional<gpu::Recipe> recipe = candidate.recipe(problem, target_for(capability));
        if (!recipe) continue;
        for (const gpu::Dispatch& dispatch : recipe->dispatches) compile(dispatch.source, capability, is_hot);
        for (const gpu::Dispatch& dispatch : recipe->derived.dispatches) compile(dispatch.source, capability, is_hot);
        if (is_sample_run()) break;
      }
    }
  }

  void expect_all_rows(bool of_layers) const {
    for (const gpu::Method& method : gpu::methods()) {
      if (method.name == "conv_of_inputs" || (method.name == "conv") != of_layers) continue;
      for (const gpu::Kernel* kernel : method.kernels())
        EXPECT_EQ(rows_.contains(kernel), is_possible_on(*kernel, target_for(90).device)) << kernel->name;
    }
  }

  void compile(const gpu::Source& source, int capability, bool is_hot) {
    if (!sources_.emplace(source, capability).second) return;
    const std::string text = gpu::source_text(source, gpu::cuda::prelude(), true);
    const std::string log = gpu::cuda::compile_for(capability, kNewestRelease, text, source.name).log;
    EXPECT_THAT(log, testing::HasSubstr(is_hot ? " 0 bytes spill stores" : "spill stores")) << "sm_" << capability;
    EXPECT_THAT(log, testing::Not(testing::HasSubstr("Performance Loss")));
  }

 private:
  // It leaves out no row.
  static gpu::Target target_for(int capability) { return {gpu::cuda::common_info(capability), Precision::low}; }

  std::array<int, 4> capabilities_ = {75, 80, 90, 120};
  std::set<const gpu::Kernel*> rows_;
  std::set<std::pair<gpu::Source, int>> sources_;
};

TEST_F(Nvrtc, CompilesEveryLayersKernelWithNoSpill) {
  const Window padded = window({3, 3}, {}, {1, 1}, {1, 1});
  const std::vector<Layer> cases = {{"", {1, 256}, 32},
                                    {"", {2, 256}, 32},
                                    {"", {4, 256}, 32},
                                    {"", {8, 256}, 32},
                                    {"", {16, 256}, 32},
                                    {"", {1, 4, 4, 32}, 32, padded},
                                    {"", {1, 4, 4, 8}, 8, padded, 8}};
  for (const int bits : is_sample_run() ? std::vector{4} : std::vector{0, 3, 4, 8}) {
    for (const Layer& layer : cases) {
      Weights weights = float_weights(layer, DType::float32, 1);
      if (bits != 0) weights = quantize(weights, {bits, layer.groups == 1 ? 32 : kWholeRow}, 1);
      compile_rows(conv_case(layer, weights, 1));
    }
  }
  for (const Layer& layer : {cases[0], cases[4]})
    compile_rows(conv_case(layer, float_weights(layer, DType::bfloat16, 1), 1));
  for (const char* type : {"Q4_K", "Q6_K", "IQ4_NL"})
    compile_rows(conv_case(cases[0], random_blocks(*find_block_type(type), cases[0].weight_shape(), 1), 1));
  expect_all_rows(true);
}

TEST(Hopper, OnlyTheTunerMayChooseWgmma) {
  const Layer layer = {"", {512, 1024}, 1024};
  const Weights weights = random_blocks(*find_block_type("Q4_K"), layer.weight_shape(), 1);
  const Problem problem = problem_of(packed_step(conv_case(layer, weights, 1)), 1);
  const auto ranked = gpu::ranked_candidates(gpu::method_named("conv"), problem, {gpu::cuda::common_info(90)}, 2);
  EXPECT_THAT(std::string(ranked.at(0).kernel->name), testing::StartsWith("mma."));
  EXPECT_THAT(std::string(ranked.at(1).kernel->name), testing::StartsWith("wgmma."));
}

TEST_F(Nvrtc, CompilesEveryOtherKernel) {
  const Heads heads = {"", 4, 4, 1, 128, 64};
  Case cached = {heads.cached(0), random_inputs(heads, {4}, 1)};
  cached.inputs[CachedAttention::kPositions] = cached.inputs[CachedAttention::kSequences] =
      Tensor::zeros(DType::int32, {4});
  compile_rows(cached, DType::float16);
  for (const Case& test : tiny_cases_of_other_steps()) compile_rows(test);
  compile({"pack_codes", 64, {{"BITS", "5"}}}, 75, false);
  compile({"pack_floats", 64, {{"ELEMENT", "ushort"}, {"PER_WORD", "2"}}}, 90, false);
  expect_all_rows(false);
}

}  // namespace
}  // namespace nybble::test
