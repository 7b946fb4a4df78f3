#include "base/error.h"
#include "conformance/device/suites.h"
#include "conformance/layers.h"
#include "conformance/random_blocks.h"
#include "quant/quantize.h"

namespace nybble::conformance {
namespace {

void conv_float_weights_of_every_type(DeviceSubject& subject) {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    const Note note(subject, name_of(dtype));
    for_each_layer(subject, static_cast<uint32_t>(dtype) + 3, [&](const Layer& layer, uint32_t seed) {
      const Weights weights = float_weights(layer, dtype, seed);
      subject.expect_right_layer(conv_case(layer, weights, seed), weights);
    });
  }
}

void conv_codes_of_every_width(DeviceSubject& subject) {
  const std::vector<int64_t> groups = {32, 16, kWholeRow, 64, 24, 128, 17, 512, 48};
  for (const int bits : kCodeWidths) {
    for_each_layer(subject, bits, [&](const Layer& layer, uint32_t seed) {
      const int64_t group = layer.weight_shape().channels < kSmallestGroup ? kWholeRow : groups[seed % groups.size()];
      const Weights weights = quantize(float_weights(layer, DType::float32, seed), {bits, group, seed % 4 == 1}, 1);
      const Note format(subject, weights.format.text());
      subject.expect_right_layer(conv_case(layer, weights, seed), weights);
    });
  }
}

void conv_every_type_of_gguf_block(DeviceSubject& subject) {
  uint32_t seed = 0;
  for (const BlockType& type : block_types()) {
    const Note note(subject, type.name);
    const Layer layer = {"", {++seed % 3 == 0 ? 13 : 1, type.weights == 32 ? 544 : 768}, seed % 2 == 0 ? 37 : 8};
    const Weights weights = random_blocks(type, layer.weight_shape(), seed);
    subject.expect_right_layer(conv_case(layer, weights, seed), weights);
  }
  for_each_two_level_layer([&](const Layer& layer, const Weights& weights, uint32_t own_seed) {
    const Note note(subject, weights.format.text());
    subject.expect_right_layer(conv_case(layer, weights, own_seed), weights);
  });
}

// A GPU's kernels for these rows take several turns over the depth only when it is long.
void conv_deep_layers_on_a_few_rows(DeviceSubject& subject) {
  const WithSettings settings(subject, {.is_likeliest_only = true});
  uint32_t seed = 0;
  for (const char* type : {"Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "Q8_0", "IQ4_XS"}) {
    for (const int64_t rows : {1, 2, 3, 40}) {
      if (++seed % 9 != 0 && subject.is_sample()) continue;
      const Layer layer = {"", {rows, rows < 4 ? 8448 : 1280}, 36};
      const Weights weights = random_blocks(*find_block_type(type), layer.weight_shape(), seed);
      const Note note(subject, fmt::format("{} rows of {}", rows, type));
      subject.expect_right_layer(conv_case(layer, weights, seed), weights);
    }
  }
}

// Its ring of stages goes round several times, in tiles that overhang, from bulk copies and from gathered pixels.
void conv_deep_layers_on_warpgroups(DeviceSubject& subject) {
  if (subject.backend().device().info().capability != gpu::kHopper) return;
  uint32_t seed = 0;
  for (const char* kernel : {"wgmma.16x128", "wgmma.64x128", "wgmma.128x256"}) {
    const WithSettings settings(subject, {.is_likeliest_only = true, .prefix = kernel});
    const Layer linear = {"", {35, 1280}, 40};
    const Layer conv = {"", {1, 5, 7, 128}, 40, window({3, 3}, {}, {1, 1}, {1, 1})};
    std::vector<std::pair<Layer, Weights>> cases;
    for (const char* type : {"Q2_K", "Q4_K", "Q6_K", "IQ4_XS"})
      cases.emplace_back(linear, random_blocks(*find_block_type(type), linear.weight_shape(), 1));
    for (const auto& [bits, group] : {std::pair{3, 16}, {4, 32}, {8, 128}})
      cases.emplace_back(conv, quantize(float_weights(conv, DType::float32, 1), {bits, group}, 1));
    for (const auto& [layer, weights] : cases) {
      if (++seed % 10 != 2 && subject.is_sample()) continue;
      const Note note(subject, weights.format.text());
      subject.expect_right_layer(conv_case(layer, weights, seed), weights);
    }
  }
}

void conv_every_row_count_and_imported_group(DeviceSubject& subject) {
  uint32_t seed = 0;
  for (const int64_t rows : {1, 2, 3, 4, 7, 9, 16, 17}) {
    for (const int64_t group : {16, 32, 128}) {
      const Layer layer = {"", {rows, ++seed % 2 == 0 ? 200 : 1100}, seed % 3 == 0 ? 1 : 36};
      const Weights weights =
          imported_weights(layer.weight_shape(), kCodeWidths[seed % 5 + seed % 2], group, seed % 4 < 2, seed);
      const Note note(subject, fmt::format("{} rows of {}", rows, weights.format.text()));
      subject.expect_right_layer(conv_case(layer, weights, seed), weights);
    }
  }
}

void conv_weights_that_arrive_at_run_time(DeviceSubject& subject) {
  for_each_layer(subject, 1, [&](const Layer& layer, uint32_t seed) {
    Weights weights = float_weights(layer, DType::float32, seed);
    weights.row_factors.clear();
    subject.expect_right_layer(input_weights_case(layer, weights, seed), weights);
  });
}

}  // namespace

std::vector<DeviceSuite> layer_suites() {
  return {
      {"GpuConv", "FloatWeightsOfEveryType", conv_float_weights_of_every_type},
      {"GpuConv", "CodesOfEveryWidth", conv_codes_of_every_width},
      {"GpuConv", "EveryTypeOfGgufBlock", conv_every_type_of_gguf_block},
      {"GpuConv", "DeepLayersOnAFewRows", conv_deep_layers_on_a_few_rows},
      {"GpuMatrixUnits", "WarpgroupsTakeDeepLayers", conv_deep_layers_on_warpgroups},
      {"GpuConv", "EveryRowCountAndImportedGroup", conv_every_row_count_and_imported_group},
      {"GpuConv", "WeightsThatArriveAtRunTime", conv_weights_that_arrive_at_run_time},
  };
}

}  // namespace nybble::conformance
