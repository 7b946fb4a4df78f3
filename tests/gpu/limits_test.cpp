// Small devices.
#include "conformance/attention.h"
#include "conformance/layers.h"
#include "gpu/harness.h"
#include "quant/quantize.h"

namespace nybble::test {
namespace {

void expect_layer_at(const Layer& layer, int bits) {
  Weights weights = float_weights(layer, DType::float32, 1);
  if (bits != 0) weights = quantize(weights, {bits, 32}, 1);
  gpu_subject().expect_right_layer(conv_case(layer, weights, 2), weights);
}

// The limited device asserts that no launch is beyond it.
TEST(GpuLimits, LongRowsInSmallWorkGroups) {
  for (const char* limits : {"work_group=64,vendor=amd", "kernel_work_group=16,vendor=amd"}) {
    const WithSettings settings(gpu_subject(), {.limits = limits, .is_likeliest_only = true});
    const Tensor x = random_floats({3, 5000}, 1);
    subject().expect_matches_reference({Norm{}, {x}}, 4 * kEpsilon + subject().gpu_ulps(4), 4 * kEpsilon);
    subject().expect_matches_reference({Softmax{}, {x}}, 32 * kEpsilon);
  }
}

TEST(GpuLimits, EveryMethodDoesWithOneWorkItemAndAKilobyte) {
  const WithSettings settings(gpu_subject(),
                              {.limits = "work_group=1,local_memory=1024,vendor=mali", .is_likeliest_only = true});
  expect_layer_at({"", {1, 96}, 40}, 4);
  expect_layer_at({"", {1, 5, 5, 8}, 8, window({3, 3})}, 0);
  subject().expect_matches_reference({Transpose{{1, 0}}, {random_floats({40, 40}, 1)}});
  subject().expect_matches_reference({Reduce{Reduce::Kind::max, 1}, {random_floats({2, 400}, 1)}});
  const Heads heads = {"", 9, 2, 1, 256};
  subject().expect_matches_reference({heads.plain(), random_inputs(heads, {1, heads.length}, 1)}, 0,
                                     error_bound(heads, kEpsilon));
}

TEST(GpuLimits, WeightsAboveTheLargestBufferAreSplit) {
  const WithSettings settings(gpu_subject(), {.limits = "buffer=40000", .is_likeliest_only = is_sample_run()});
  expect_layer_at({"", {3, 256}, 301}, 0);
  expect_layer_at({"", {1, 1024}, 200}, 4);
  expect_layer_at({"", {1, 4, 4, 32}, 130, window({3, 3})}, 8);
  const Weights table = float_weights({"", {1, 256}, 301}, DType::float32, 1);
  subject().expect_matches_reference({Lookup{}, {Tensor::from<int32_t>({300, 0, 150}, {3}), {}}, table});
}

std::string variant_for(const Layer& layer) {
  const Weights weights = float_weights(layer, DType::float32, 1);
  const Step step = make_step(conv_case(layer, weights, 1));
  return gpu::ranked_candidates(gpu::method_named("conv"), problem_of(step, 1), gpu_backend().target())
      .at(0)
      .variant()
      .kernel;
}

TEST(GpuLimits, AdrenoTakesImagesWhereTheyFitAndMaliBuffers) {
  if (gpu_backend().device().info().largest_image == 0) GTEST_SKIP() << "The device has no images.";
  const Layer small = {"", {1, 8, 8, 16}, 32, window({2, 2})};
  const Layer wide = {"", {1, 2, 300, 16}, 32, window({2, 2})};
  const Layer deep = {"", {1, 3, 3, 64}, 64, window({2, 2})};
  {
    const WithSettings settings(gpu_subject(), {.limits = "vendor=adreno,image=1024", .is_likeliest_only = true});
    EXPECT_TRUE(variant_for(small).ends_with(".images"));
    EXPECT_TRUE(variant_for(wide).ends_with(".weight_image"));
    EXPECT_TRUE(variant_for(deep).ends_with(".input_image"));
    for (const Layer& layer : {small, wide, deep}) expect_layer_at(layer, 0);
  }
  const WithSettings settings(gpu_subject(), {.limits = "vendor=mali"});
  EXPECT_EQ(variant_for(small).find("image"), std::string::npos);
}

}  // namespace
}  // namespace nybble::test
