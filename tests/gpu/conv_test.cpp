#include "conformance/layers.h"
#include "gpu/harness.h"
#include "quant/quantize.h"
#include "support/blocks.h"

namespace nybble::test {
namespace {

void expect_right(const Case& test, const Weights& weights) {
  const Tensor want = run_reference(test)[0];
  for_each_method(test, [&](const MethodResult& result) {
    const double bound = error_bound(test, weights, result.method);
    EXPECT_TRUE(is_close(result.outputs.at(0), want, [=](int64_t, double) { return bound; }));
  });
}

TEST(GpuConv, FloatWeightsOfEveryType) {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    SCOPED_TRACE(name_of(dtype));
    for_each_layer(static_cast<uint32_t>(dtype) + 3, [&](const Layer& layer, uint32_t seed) {
      const Weights weights = float_weights(layer, dtype, seed);
      expect_right(conv_case(layer, weights, seed), weights);
    });
  }
}

TEST(GpuConv, CodesOfEveryWidth) {
  const std::vector<int64_t> groups = {32, 16, kWholeRow, 64, 24, 128, 17, 512, 48};
  for (const int bits : kCodeWidths) {
    for_each_layer(bits, [&](const Layer& layer, uint32_t seed) {
      const int64_t group = layer.weight_shape().channels < kSmallestGroup ? kWholeRow : groups[seed % groups.size()];
      const Weights weights = quantize(float_weights(layer, DType::float32, seed), {bits, group, seed % 4 == 1}, 1);
      SCOPED_TRACE(weights.format.text());
      expect_right(conv_case(layer, weights, seed), weights);
    });
  }
}

TEST(GpuConv, EveryTypeOfGgufBlock) {
  uint32_t seed = 0;
  for (const BlockType& type : block_types()) {
    SCOPED_TRACE(type.name);
    const Layer layer = {"", {3, type.weights == 32 ? 544 : 768}, ++seed % 2 == 0 ? 37 : 8};
    const Weights weights = random_blocks(type, layer.weight_shape(), seed);
    expect_right(conv_case(layer, weights, seed), weights);
  }
}

}  // namespace
}  // namespace nybble::test
