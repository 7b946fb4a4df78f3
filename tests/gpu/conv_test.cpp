#include "conformance/layers.h"
#include "gpu/harness.h"
#include "quant/quantize.h"
#include "support/blocks.h"

namespace nybble::test {
namespace {

TEST(GpuConv, FloatWeightsOfEveryType) {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    SCOPED_TRACE(name_of(dtype));
    for_each_layer(static_cast<uint32_t>(dtype) + 3, [&](const Layer& layer, uint32_t seed) {
      const Weights weights = float_weights(layer, dtype, seed);
      expect_right_layer(conv_case(layer, weights, seed), weights);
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
      expect_right_layer(conv_case(layer, weights, seed), weights);
    });
  }
}

TEST(GpuConv, EveryTypeOfGgufBlock) {
  uint32_t seed = 0;
  for (const BlockType& type : block_types()) {
    SCOPED_TRACE(type.name);
    const Layer layer = {"", {++seed % 3 == 0 ? 13 : 1, type.weights == 32 ? 544 : 768}, seed % 2 == 0 ? 37 : 8};
    const Weights weights = random_blocks(type, layer.weight_shape(), seed);
    expect_right_layer(conv_case(layer, weights, seed), weights);
  }
}

TEST(GpuConv, EveryRowCountAndImportedGroup) {
  uint32_t seed = 0;
  for (const int64_t rows : {1, 2, 3, 4, 7, 9, 16, 17}) {
    for (const int64_t group : {16, 32, 128}) {
      const Layer layer = {"", {rows, ++seed % 2 == 0 ? 200 : 1100}, seed % 3 == 0 ? 1 : 36};
      const Weights weights =
          imported_weights(layer.weight_shape(), kCodeWidths[seed % 5 + seed % 2], group, seed % 4 < 2, seed);
      SCOPED_TRACE(fmt::format("{} rows of {}", rows, weights.format.text()));
      expect_right_layer(conv_case(layer, weights, seed), weights);
    }
  }
}

TEST(GpuConv, WeightsThatArriveAtRunTime) {
  for_each_layer(1, [&](const Layer& layer, uint32_t seed) {
    Weights weights = float_weights(layer, DType::float32, seed);
    weights.row_factors.clear();
    expect_right_layer(input_weights_case(layer, weights, seed), weights);
  });
}

}  // namespace
}  // namespace nybble::test
