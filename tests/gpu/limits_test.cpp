// Small devices, and tensors that are stored as fp16.
#include <cmath>

#include "base/elements.h"
#include "conformance/attention.h"
#include "conformance/layers.h"
#include "gpu/harness.h"
#include "quant/quantize.h"

namespace nybble::test {
namespace {

void expect_layer_at(const Layer& layer, int bits) {
  Weights weights = float_weights(layer, DType::float32, 1);
  if (bits != 0) weights = quantize(weights, {bits, 32}, 1);
  expect_right_layer(conv_case(layer, weights, 2), weights);
}

// The limited device asserts that no launch is beyond it.
TEST(GpuLimits, G1LongRowsInSmallWorkGroups) {
  for (const char* limits : {"work_group=64,vendor=amd", "kernel_work_group=16,vendor=amd"}) {
    const WithGpuSettings settings({.limits = limits, .is_likeliest_only = true});
    const Tensor x = random_floats({3, 5000}, 1);
    expect_matches_reference({Norm{}, {x}}, 4 * kEpsilon + gpu_ulps(4), 4 * kEpsilon);
    expect_matches_reference({Softmax{}, {x}}, 32 * kEpsilon);
  }
}

TEST(GpuLimits, EveryMethodDoesWithOneWorkItemAndAKilobyte) {
  const WithGpuSettings settings({.limits = "work_group=1,local_memory=1024,vendor=mali", .is_likeliest_only = true});
  expect_layer_at({"", {1, 96}, 40}, 4);
  expect_layer_at({"", {1, 5, 5, 8}, 8, window({3, 3})}, 0);
  expect_matches_reference({Transpose{{1, 0}}, {random_floats({40, 40}, 1)}});
  expect_matches_reference({Reduce{Reduce::Kind::max, 1}, {random_floats({2, 400}, 1)}});
  const Heads heads = {"", 9, 2, 1, 256};
  expect_matches_reference({heads.op(Attention::kNoCache), random_inputs(heads, {1, heads.length}, 1)}, 0,
                           error_bound(heads, kEpsilon));
}

TEST(GpuLimits, G2WeightsAboveTheLargestBufferAreSplit) {
  const WithGpuSettings settings({.limits = "buffer=40000", .is_likeliest_only = is_sample_run()});
  expect_layer_at({"", {3, 256}, 301}, 0);
  expect_layer_at({"", {1, 1024}, 200}, 4);
  expect_layer_at({"", {1, 4, 4, 32}, 130, window({3, 3})}, 8);
  const Weights table = float_weights({"", {1, 256}, 301}, DType::float32, 1);
  expect_matches_reference({Lookup{}, {Tensor::from<int32_t>({300, 0, 150}, {3}), {}}, table});
}

std::string variant_for(const Layer& layer) {
  const Weights weights = float_weights(layer, DType::float32, 1);
  const Step step = make_step(conv_case(layer, weights, 1));
  return gpu::ranked_candidates(gpu::method_named("conv"), problem_of(step, 1), gpu_backend().target())
      .at(0)
      .variant()
      .kernel;
}

TEST(GpuLimits, G2AdrenoTakesImagesWhereTheyFitAndMaliBuffers) {
  if (gpu_backend().device().info().largest_image == 0) GTEST_SKIP() << "The device has no images.";
  const Layer small = {"", {1, 8, 8, 16}, 32, window({2, 2})};
  const Layer wide = {"", {1, 2, 300, 16}, 32, window({2, 2})};
  const Layer deep = {"", {1, 3, 3, 64}, 64, window({2, 2})};
  {
    const WithGpuSettings settings({.limits = "vendor=adreno,image=1024", .is_likeliest_only = true});
    EXPECT_TRUE(variant_for(small).ends_with(".images"));
    EXPECT_TRUE(variant_for(wide).ends_with(".weight_image"));
    EXPECT_TRUE(variant_for(deep).ends_with(".input_image"));
    for (const Layer& layer : {small, wide, deep}) expect_layer_at(layer, 0);
  }
  const WithGpuSettings settings({.limits = "vendor=mali"});
  EXPECT_EQ(variant_for(small).find("image"), std::string::npos);
}

// The devices with fp16 arithmetic are also tried without it.
template <class Check>
void for_each_half_setting(const Check& check) {
  for (const char* limits : {"", "half=0"}) {
    const WithGpuSettings settings({Precision::low, MemoryMode::normal, limits, true, is_sample_run()});
    check();
    if (!gpu_backend().device().info().has_half) break;
  }
}

TEST(GpuHalves, G3SumsAreFp32) {
  std::vector<float> row(1024, 20);
  std::fill(row.begin() + 512, row.end(), -20);
  const Weights weights = Weights::from_floats(floats(row), {1, 1, 1024});
  for_each_half_setting([&] {
    for (const int64_t rows : {1, 40}) {
      const Tensor x = random_floats({rows, 1024}, 1, 20, 20).to(DType::float16);
      for_each_method({Conv{}, {x, std::nullopt}, weights}, [&](const MethodResult& result) {
        EXPECT_EQ(to_vector<float>(result.outputs.at(0)), std::vector<float>(rows));
      });
    }
  });
}

// Those of `narrowed` are stored as fp16, and so is the output.
void expect_right_in_halves(Case test, std::initializer_list<size_t> narrowed, double absolute) {
  Case wide = test;
  for (const size_t input : narrowed) {
    test.inputs[input] = test.inputs[input].value().to(DType::float16);
    wide.inputs[input] = test.inputs[input].value().to(DType::float32);
  }
  const Tensor want = run_reference(wide)[0];
  for_each_half_setting([&] {
    SCOPED_TRACE(name_of(test.op));
    for_each_method(test, [&](const MethodResult& result) {
      ASSERT_EQ(result.outputs.at(0).dtype(), DType::float16);
      EXPECT_TRUE(is_close(result.outputs.at(0).to(DType::float32), want,
                           [=](int64_t, double value) { return 0x1p-11 * std::abs(value) + absolute + 0x1p-25; }));
    });
  });
}

TEST(GpuHalves, LayersReadAndWriteThem) {
  const Layer cases[] = {{"", {1, 7, 6, 32}, 20, window({3, 3}, {}, {1, 1}, {1, 1})},
                         {"", {1, 7, 6, 12}, 12, window({3, 3}), 12},
                         {"", {5, 70}, 23}};
  for (const Layer& layer : cases) {
    const Weights weights = quantize(float_weights(layer, DType::float32, 1), {8, kWholeRow}, 1);
    const Case test = conv_case(layer, weights, 2);
    expect_right_in_halves(test, {Conv::kX, Conv::kResidual, Conv::kGate}, error_bound(test, weights, "winograd4"));
  }
}

TEST(GpuHalves, OtherStepsReadAndWriteThem) {
  const Tensor x = random_floats({2, 6, 20}, 1);
  const double bound = 64 * kEpsilon;
  expect_right_in_halves({Elementwise{Function::add}, {x, random_floats({20}, 2)}}, {0}, bound);
  expect_right_in_halves({Concat{1}, {x, x}}, {1}, 0);
  expect_right_in_halves({Transpose{{0, 2, 1}}, {x}}, {}, 0);
  expect_right_in_halves({Pool{Pool::Kind::average, window({3})}, {x}}, {0}, bound);
  expect_right_in_halves({Reduce{Reduce::Kind::mean, 1}, {x}}, {0}, bound);
  expect_right_in_halves({Softmax{}, {x}}, {0}, bound);
  expect_right_in_halves({Norm{}, {x}}, {}, bound);
  expect_right_in_halves({MatMul{}, {x, random_floats({20, 9}, 2)}}, {0}, bound);
  const Heads heads = {"", 6, 2, 2, 10};
  expect_right_in_halves({heads.op(Attention::kNoCache), random_inputs(heads, {2, 6}, 1)}, {0, 1, 2}, bound);
}

}  // namespace
}  // namespace nybble::test
