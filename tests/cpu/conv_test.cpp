#include <fmt/core.h>

#include <cmath>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "conformance/layers.h"
#include "conformance/random_blocks.h"
#include "cpu/harness.h"
#include "cpu/kernels/coded_panels.h"
#include "quant/quantize.h"
#include "support/packed_sizes.h"

namespace nybble::test {
namespace {

// The activations as the int8 method is specified to see them.
Tensor rounded_to_int8(const Case& test, const WeightFormat& format, const cpu::Routines& routines) {
  const cpu::CodedPanels layout(format, 1, routines);
  const bool has_outliers = std::get<Conv>(test.op).window.rank() == 0 && layout.outlier_share() > 0;
  const bool bounds_differences = routines.coded.bounds_differences && format.code.value_bits() == 8;
  Tensor rounded = test.inputs[Conv::kX].value().to(DType::float32);
  for (int64_t first = 0; first < rounded.size(); first += format.shape.channels) {
    const std::span run = rounded.mutable_values<float>().subspan(first, format.shape.channels);
    double squares = 0;
    for (const double value : run) squares += value * value;
    const double limit = has_outliers ? std::sqrt(layout.outlier_share() * squares) : kInfinity;
    for (const cpu::BlockSpan& span : layout.spans()) {
      const std::span block = run.subspan(span.first, span.count);
      float largest = 0;
      const auto kept = [&](size_t i) { return i < block.size() && std::abs(block[i]) <= limit ? block[i] : 0; };
      for (size_t i = 0; i < block.size(); ++i)
        largest = std::max({largest, std::abs(kept(i)), bounds_differences ? std::abs(kept(i) - kept(i ^ 1)) : 0});
      for (float& value : block) {
        if (std::abs(value) <= limit && largest > 0) value = std::nearbyint(value * (127 / largest)) * (largest / 127);
      }
    }
  }
  return rounded;
}

// The activations as a byte product is specified to see them: on the grid that spans each pixel, line or image.
Tensor rounded_to_own_grids(const Case& test, const cpu::Routines& routines) {
  Tensor rounded = test.inputs[Conv::kX].value().to(DType::float32);
  const Shape& shape = rounded.shape();
  const bool is_by_pixel = is_pointwise(std::get<Conv>(test.op).window);
  const bool is_by_image = !is_by_pixel && shape[3] < 16;
  const int64_t length = element_count(std::span(shape).last(is_by_pixel ? 1 : is_by_image ? 3 : 2));
  const bool is_bytes = routines.bytes.activation_bytes == 1 || is_by_image;
  const float range = is_bytes ? 255 : 1023;
  const bool is_fused = std::string_view(routines.isa) != "portable";
  for (int64_t first = 0; first < rounded.size(); first += length) {
    const std::span run = rounded.mutable_values<float>().subspan(first, length);
    const auto [lowest, highest] = std::ranges::minmax(run);
    const float scale = std::max(highest, 0.0f) * (1 / range) - std::min(lowest, 0.0f) * (1 / range);
    if (scale == 0) continue;
    const float gain = 1 / scale;
    const float zero = std::nearbyint(-std::min(lowest, 0.0f) * gain);
    for (float& value : run) {
      const float steps = is_fused ? std::fma(value, gain, zero) : value * gain + zero;
      const float code = is_by_image ? std::nearbyint(value / scale) + zero : std::nearbyint(steps);
      value = ((is_bytes ? std::clamp(code, 0.0f, range) : code) - zero) * scale;
    }
  }
  return rounded;
}

Case rounded_to_bfloats(Case test, Weights weights) {
  test.inputs[Conv::kX] = test.inputs[Conv::kX].value().to(DType::bfloat16).to(DType::float32);
  weights.data = weights.data.to(DType::bfloat16);
  weights.format.code.dtype = DType::bfloat16;
  test.weights = weights;
  return test;
}

// While it lives.
struct LowPrecision {
  LowPrecision() { cpu_subject().set_precision(Precision::low); }
  LowPrecision(const LowPrecision&) = delete;
  LowPrecision& operator=(const LowPrecision&) = delete;
  ~LowPrecision() { cpu_subject().set_precision(Precision::normal); }
};

void expect_right(const Case& test, const Weights& weights) {
  const Tensor plain = run_reference(test)[0];
  subject().for_each_method(test, [&](const MethodResult& result) {
    Tensor want = plain;
    if (result.method == "int8") {
      Case rounded = test;
      rounded.inputs[Conv::kX] = rounded_to_int8(test, weights.format, *result.routines);
      want = run_reference(rounded)[0];
    }
    if (result.method == "bf16") want = run_reference(rounded_to_bfloats(test, weights))[0];
    if (result.method == "bytes" || result.method == "widened") {
      Case rounded = test;
      rounded.inputs[Conv::kX] = rounded_to_own_grids(test, *result.routines);
      want = run_reference(rounded)[0];
    }
    const double rounding = result.method == "widened" ? 1.0 / 254 : 0;  // Each weight moves by up to half a step.
    const double bound = error_bound(test, weights, result.method, rounding);
    EXPECT_TRUE(is_close(result.outputs.at(0), want, [=](int64_t, double) { return bound; }));
  });
}

std::vector<Layer> small_group_layers() {
  return {{"groups of 4", {2, 3, 7, 44}, 44, window({3, 3}, {}, {1, 1}, {1, 1}), 11},
          {"groups of 4, stride 2", {1, 13, 8}, 8, window({3}, {2}, {2}, {0}), 2},
          {"groups of 8", {1, 6, 5, 24}, 24, window({2, 3}, {}, {0, 2}, {1, 0}, {3, 1}), 3},
          {"groups of 8, stride 2", {1, 5, 10, 56}, 56, window({3, 3}, {2, 2}, {1, 1}, {1, 1}), 7}};
}

TEST(Conv, FloatWeightsOfEveryType) {
  const LowPrecision also_in_bf16;
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    SCOPED_TRACE(name_of(dtype));
    for_each_layer(subject(), static_cast<uint32_t>(dtype) + 3, [&](const Layer& layer, uint32_t seed) {
      const Weights weights = float_weights(layer, dtype, seed);
      expect_right(conv_case(layer, weights, seed), weights);
    });
  }
}

TEST(Conv, WeightsThatArriveAtRunTime) {
  for_each_layer(subject(), 1, [&](const Layer& layer, uint32_t seed) {
    Weights weights = float_weights(layer, DType::float32, seed);
    weights.row_factors.clear();
    expect_right(input_weights_case(layer, weights, seed), weights);
  });
}

class ConvWithCodes : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Bits, ConvWithCodes, testing::ValuesIn(kCodeWidths), testing::PrintToStringParamName());

TEST_P(ConvWithCodes, EveryKindOfLayer) {
  const std::vector<int64_t> groups = {32, 16, kWholeRow, 64, 24, 128, 32, 512, 48};
  for_each_layer(subject(), GetParam(), [&](const Layer& layer, uint32_t seed) {
    const int64_t group = layer.weight_shape().channels < kSmallestGroup ? kWholeRow : groups[seed % groups.size()];
    const Weights weights = quantize(float_weights(layer, DType::float32, seed), {GetParam(), group, seed % 4 == 1}, 1);
    SCOPED_TRACE(weights.format.text());
    expect_right(conv_case(layer, weights, seed), weights);
  });
}

TEST_P(ConvWithCodes, EveryRowCountAndImportedGroup) {
  uint32_t seed = 0;
  for (const int64_t group : {16, 32, 64, 128, 512}) {
    for (const int64_t rows : {1, 2, 3, 4, 5, 6, 11}) {
      if (++seed % 6 != 1 && is_sample_run()) continue;
      const Layer layer = {"", {rows, seed % 2 == 0 ? 72 : 300}, seed % 3 == 0 ? 1 : 35};
      const Weights weights = imported_weights(layer.weight_shape(), GetParam(), group, seed % 4 < 2, seed);
      SCOPED_TRACE(fmt::format("{} rows of {}", rows, weights.format.text()));
      expect_right(conv_case(layer, weights, seed), weights);
    }
  }
}

TEST(Conv, EveryTypeOfGgufBlock) {
  uint32_t seed = 0;
  for (const BlockType& type : block_types()) {
    for (const int64_t rows : {1, 3, 13}) {
      if (++seed % 4 != 0 && is_sample_run()) continue;
      SCOPED_TRACE(fmt::format("{} rows of {}", rows, type.name));
      const Layer layer = {"", {rows, type.weights == 32 ? 544 : 768}, seed % 2 == 0 ? 37 : 9};
      Weights weights = random_blocks(type, layer.weight_shape(), seed);
      expect_right(conv_case(layer, weights, seed), weights);
      if (std::exchange(weights.format.code.codebook, Codebook::none) != Codebook::none)
        expect_right(conv_case(layer, weights, seed), weights);
    }
  }
}

TEST(Conv, TwoLevelsOfEveryWidth) {
  for_each_two_level_layer([](const Layer& layer, const Weights& weights, uint32_t seed) {
    SCOPED_TRACE(weights.format.text());
    expect_right(conv_case(layer, weights, seed), weights);
  });
}

TEST(Conv, GgufBlocksArePackedAtAboutTheirStoredSize) {
  for (const BlockType& type : block_types()) {
    const Weights weights = random_blocks(type, {32, 1, 2048}, 1);
    for (const cpu::Routines& routines : cpu_subject().routines()) {
      const size_t packed = cpu::pack_codes(weights, 1, true, routines, 1).memory.byte_size();
      EXPECT_LE(packed * 100, weights.data.byte_size() * most_packed_percent(type, 105, true))
          << type.name << " on " << routines.isa;
    }
  }
}

TEST(Conv, ActivationsOfAnySizeKeepTheirPrecision) {
  const Layer layer = {"", {2, 64}, 20};
  const Weights weights = quantize(float_weights(layer, DType::float32, 1), {8, 32}, 1);
  for (const float size : {0.0f, 1e-30f, 1e30f}) {
    // Each of 64 activations is off by up to size / 254, and weights are up to 2.
    subject().expect_matches_reference({Conv{}, {random_floats(layer.x, 2, -size, size), std::nullopt}, weights}, 0,
                                       64 * 2 * size / 254);
  }
}

// Outliers lie in some rows only, share blocks, and lie at the ends of blocks and of rows.
TEST(Conv, OutliersAreMultipliedAsFloats) {
  const std::vector<std::pair<Layer, Quantization>> cases = {{{"one row, several streams", {1, 300}, 140}, {8, 128}},
                                                             {{"a few rows", {3, 70}, 33}, {8, 32, true}},
                                                             {{"several slabs", {13, 1111}, 37}, {8, kWholeRow}},
                                                             {{"rounded in each task", {150, 200}, 9}, {8, 128}},
                                                             {{"rounded beforehand", {9, 260}, 300}, {8, 48}}};
  uint32_t seed = 0;
  for (const auto& [layer, quantization] : cases) {
    SCOPED_TRACE(layer.why);
    const Weights weights = quantize(float_weights(layer, DType::float32, ++seed), quantization, 1);
    const Case test = conv_case(layer, weights, seed);
    const int64_t depth = layer.x.back();
    for (int64_t row = 0; row < layer.x.front(); row += 2) {
      const std::span x = test.inputs[Conv::kX].value().mutable_values<float>().subspan(row * depth, depth);
      x[row % 4 == 0 ? depth - 1 : row % depth] = -300;
      if (depth > 256) x[0] = x[127] = x[128] = 250;
    }
    expect_right(test, weights);
  }
}

TEST(Conv, ARowMayHaveAsManyOutliersAsItsSumOfSquaresAllows) {
  const Layer layer = {"", {7, 1024}, 20};
  const Weights weights = quantize(float_weights(layer, DType::float32, 1), {8, 128}, 1);
  const Tensor x = random_floats(layer.x, 2, -0.01f, 0.01f);
  for (int64_t i = 0; i < x.size(); i += 26) x.mutable_values<float>()[i] = 5;
  expect_right({Conv{}, {x, std::nullopt}, weights}, weights);
}

// Without VNNI, pairs of 8-bit products are summed in 16 bits.
TEST(Conv, NeighbouringActivationsOfEitherSignDoNotSaturate) {
  const std::vector<Layer> layers = {{"one row", {1, 72}, 19},
                                     {"rounded in each task", {70, 40}, 9},
                                     {"taps", {1, 4, 5, 32}, 17, window({3, 3}, {2, 2}, {1, 1}, {1, 1})}};
  for (const Layer& layer : layers) {
    SCOPED_TRACE(layer.why);
    // Activations and codes near their ends would show a sum that saturates.
    const Weights weights = quantize(float_weights(layer, DType::float32, 1), {8, 32}, 1);
    const Tensor x = random_floats(layer.x, 2, 0.9f, 1);
    expect_right({Conv{layer.window}, {x, std::nullopt}, weights}, weights);
    for (int64_t i = 0; i < x.size(); i += 3) x.mutable_values<float>()[i] *= -1;
    expect_right({Conv{layer.window}, {x, std::nullopt}, weights}, weights);
  }
}

// Streams of panels are cut from a task's, so these leave the last stream shorter, missing, or with a narrow panel.
TEST(Conv, AFewRowsOfManyPanels) {
  const LowPrecision also_in_bf16;
  uint32_t seed = 0;
  for (const int64_t outputs : {70, 129, 256, 301, 575}) {
    for (const int64_t rows : {1, 1, 1, 3, 6}) {
      if (++seed % 3 != 0 && is_sample_run()) continue;
      SCOPED_TRACE(fmt::format("{} rows, {} outputs", rows, outputs));
      const Layer layer = {"", {rows, 40}, outputs};
      Weights weights = float_weights(layer, seed % 5 == 2 ? DType::float16 : DType::float32, seed);
      if (seed % 5 != 1 && seed % 5 != 2) weights = quantize(weights, {4, 32}, 1);
      expect_right(conv_case(layer, weights, seed), weights);
    }
  }
}

TEST(Conv, RowsThatATaskRoundsSkipPixelsAndPadding) {
  const Layer layer = {"", {2, 13, 15, 40}, 5, window({1, 1}, {2, 2}, {1, 2}, {2, 0})};
  const Weights weights = quantize(float_weights(layer, DType::float32, 1), {4, 16}, 1);
  expect_right(conv_case(layer, weights, 1), weights);
}

std::vector<Layer> few_output_layers() {
  return {{"a signal", {2, 75, 1}, 1, window({21}, {2}, {10}, {3})},
          {"to one channel", {1, 5, 7, 8}, 1, window({3, 3}, {}, {1, 1}, {1, 1})},
          {"to two, dilated", {2, 4, 5, 5}, 2, window({2, 3}, {}, {1, 2}, {0, 2}, {1, 2})},
          {"to three", {1, 3, 6, 37}, 3, window({3, 3}, {}, {1, 1}, {1, 1})},
          {"several strips, with lines that are kept", {2, 6, 300, 21}, 3, window({3, 5}, {2, 1}, {2, 70}, {1, 3})},
          {"a long dilated signal", {2, 2500, 1}, 2, window({7}, {}, {40}, {3}, {9})},
          {"a volume, to seven", {1, 3, 4, 35, 2}, 7, window({2, 3, 3}, {}, {1, 1, 1}, {0, 1, 1}, {1, 2, 1})},
          {"to four, pointwise", {1, 3, 3, 64}, 4, window({1, 1})}};
}

TEST(Conv, AFewOutputChannels) {
  uint32_t seed = 0;
  for (const Layer& layer : few_output_layers()) {
    SCOPED_TRACE(layer.why);
    const Weights weights = float_weights(layer, DType::float32, ++seed);
    for (const uint32_t epilogue : {seed, seed + 1}) expect_right(conv_case(layer, weights, epilogue), weights);
  }
}

// Besides the usual layers, these reach each length of run that has its own code, and tasks that share cached lines.
std::vector<Layer> byte_product_layers() {
  return {{"16 channels", {1, 5, 7, 16}, 96, window({1, 1})},
          {"24 channels", {2, 3, 3, 24}, 144, window({1, 1})},
          {"32 channels", {1, 3, 11, 32}, 24, window({1, 1})},
          {"64 channels, strided", {2, 5, 8, 64}, 16, window({1, 1}, {2, 3})},
          {"lines longer than a task", {1, 4, 150, 16}, 7, window({3, 3}, {}, {1, 1}, {1, 1})},
          {"many tiny images", {37, 2, 1, 16}, 65, window({3, 3}, {}, {1, 1}, {1, 1})},
          {"pictures that tasks straddle", {3, 9, 11, 3}, 33, window({3, 3}, {}, {1, 1}, {1, 1})},
          {"dilated", {2, 9, 10, 48}, 50, window({3, 3}, {2, 1}, {4, 3}, {1, 2}, {4, 3})}};
}

TEST(Conv, OneScaleForEachOutput) {
  const auto check = [](const Layer& layer, uint32_t seed) {
    const Weights floats = float_weights(layer, DType::float32, seed);
    const Weights weights = quantize(floats, {8, kWholeRow, true}, 1);
    const Case test = conv_case(layer, weights, seed);
    expect_right(test, weights);
    // Activations with no zero to take off go a shorter way.
    for (float& value : test.inputs[Conv::kX].value().mutable_values<float>()) value = std::abs(value);
    if (seed % 3 == 0) expect_right(test, weights);
  };
  for_each_layer(subject(), 0, check);
  uint32_t seed = 0;
  for (const Layer& layer : byte_product_layers()) {
    if (++seed % 3 != 1 && is_sample_run()) continue;
    SCOPED_TRACE(layer.why);
    check(layer, seed);
    if (layer.x.back() < kSmallestGroup) continue;
    const Weights narrow =
        quantize(float_weights(layer, DType::float32, seed), {2 + static_cast<int>(seed % 4), 16}, 1);
    expect_right(conv_case(layer, narrow, seed), narrow);
  }
}

TEST(Conv, TheLongestRunOfExtremesDoesNotOverflow) {
  const Layer layer = {"", {1, 4, 1, 16'000}, 1, window({4, 1})};
  Weights weights = quantize(float_weights(layer, DType::float32, 1), {8, kWholeRow, true}, 1);
  weights.data = Tensor::zeros(DType::uint8, weights.data.shape());
  Case test = {Conv{layer.window}, std::vector<std::optional<Tensor>>(Conv::kInputCount), weights};
  test.inputs[Conv::kX] = random_floats(layer.x, 1, 255, 255);
  subject().expect_matches_reference(test, 1e-2);
  test.inputs[Conv::kUnit] = Tensor::from<float>({1}, {});
  test.inputs[Conv::kZero] = Tensor::from<float>({0}, {});
  subject().expect_matches_reference(test, 1e-2);
}

TEST(Conv, NotANumberInAnImageIsNotLost) {
  for (const auto& [channels, kernel] : {std::pair{3, 3}, {32, 3}, {32, 1}}) {
    const Layer layer = {"", {2, 3, 3, channels}, 5, window({kernel, kernel})};
    const Weights weights = quantize(float_weights(layer, DType::float32, 1), {8, kWholeRow, true}, 1);
    for (const float poison : {std::nanf(""), -std::nanf(""), kInfinity, -kInfinity}) {
      const Tensor x = random_floats(layer.x, 1);
      x.mutable_values<float>()[1] = poison;
      subject().for_each_method({Conv{layer.window}, {x, std::nullopt}, weights}, [](const MethodResult& result) {
        const std::span y = result.outputs.at(0).values<float>();
        EXPECT_FALSE(std::isfinite(y.front()));
        EXPECT_TRUE(std::ranges::all_of(y.last(y.size() / 2), [](float value) { return std::isfinite(value); }));
      });
    }
  }
}

// A pixel with one channel set picks out weights, so each must be within half a step of its row's 8-bit codes.
TEST(Conv, WidenedCodesAreWithinHalfAStep) {
  uint32_t seed = 0;
  for (const auto& [channels, quantization] : std::vector<std::pair<int64_t, Quantization>>{
           {64, {4, 32}}, {96, {3, 16, true}}, {640, {5, 64}}, {128, {2, 32}}}) {
    const Layer layer = {"", {1, 1, channels, channels}, 37, window({1, 1})};
    Weights floats = float_weights(layer, DType::float32, ++seed);
    floats.row_factors.clear();
    const Weights weights = quantize(floats, quantization, 1);
    const Tensor x = Tensor::zeros(DType::float32, layer.x);
    for (int64_t i = 0; i < channels; ++i) x.mutable_values<float>()[i * channels + i] = 1;
    // Weights are up to 1, and a group's range of codes reaches a little further.
    subject().expect_matches_reference({Conv{layer.window}, {x, std::nullopt}, weights}, 0, 1.5 / 254);
  }
}

TEST(Conv, TapsThatLieWhollyInThePadding) {
  const LowPrecision also_in_bf16;
  const Layer layer = {"", {1, 5, 7, 272}, 5, window({3, 3}, {}, {6, 3}, {6, 3}, {6, 3})};
  const Weights floats = float_weights(layer, DType::float32, 1);
  for (const Weights& weights : {floats, quantize(floats, {8, 128}, 1)})
    expect_right(conv_case(layer, weights, 1), weights);
}

TEST(Lookup, ReadsTheRowsOfABfloatProduct) {
  const LowPrecision in_bf16;
  const Weights weights = float_weights({"", {1, 34}, 70}, DType::bfloat16, 1);
  subject().expect_matches_reference({Lookup{}, {random_integers(DType::int32, {90}, 1, 0, 69), std::nullopt}, weights},
                                     kEpsilon);
}

TEST(Conv, GroupsThatFitInAVector) {
  uint32_t seed = 0;
  for (const Layer& layer : small_group_layers()) {
    SCOPED_TRACE(layer.why);
    const Weights floats = float_weights(layer, DType::float32, ++seed);
    for (const Weights& weights :
         {floats, float_weights(layer, DType::bfloat16, seed), quantize(floats, {5, kWholeRow}, 1)})
      expect_right(conv_case(layer, weights, ++seed), weights);
  }
}

TEST(Conv, NarrowWeightsTooManyToTransformAtOnce) {
  if (is_sample_run()) GTEST_SKIP() << "It is slow under an emulator.";
  const Layer layer = {"", {1, 3, 5, 144}, 135, window({3, 3}, {}, {0, 1}, {0, 1})};
  const Weights weights = quantize(float_weights(layer, DType::float32, 1), {4, 32}, 1);
  expect_right(conv_case(layer, weights, 1), weights);
}

// The same-bits promise, for each method on its own.
TEST(Conv, AnImageGivesTheSameBitsInAnyBatch) {
  const LowPrecision also_in_bf16;
  for (const auto& [channels, bits] : {std::pair{32, 0}, {32, 3}, {32, 8}, {3, 8}}) {
    const Layer layer = {"", {5, 6, 7, channels}, 40, window({3, 3}, {}, {1, 1}, {1, 1})};
    Weights weights = float_weights(layer, DType::float32, 1);
    if (bits != 0) weights = quantize(weights, {bits, bits == 8 ? kWholeRow : 32, bits == 8}, 1);
    const Tensor batch = random_floats(layer.x, 2);
    std::vector<Tensor> in_batch;
    subject().for_each_method({Conv{layer.window}, {batch, std::nullopt}, weights},
                              [&](const MethodResult& result) { in_batch.push_back(result.outputs.at(0)); });
    const Tensor last = Tensor::borrow(batch.values<float>().last(batch.size() / 5).data(), {1, 6, 7, channels});
    size_t next = 0;
    subject().for_each_method({Conv{layer.window}, {last, std::nullopt}, weights}, [&](const MethodResult& result) {
      const std::span alone = result.outputs.at(0).values<float>();
      EXPECT_TRUE(std::ranges::equal(alone, in_batch.at(next++).values<float>().last(alone.size())));
    });
  }
}

// A kernel that is added to the table fails this until some layer above reaches it.
TEST(Conv, TheLayersReachEveryKernel) {
  const LowPrecision also_in_bf16;
  std::vector<Layer> all = layers();
  all.push_back(small_group_layers().front());
  all.push_back(few_output_layers().front());
  all.push_back({"widened", {1, 2, 3, 64}, 5, window({1, 2})});
  for (const Layer& layer : all) {
    if (element_count(layer.x) * layer.outputs > 20'000) continue;
    const Weights floats = float_weights(layer, DType::float32, 1);
    for (const Weights& weights : {floats, quantize(floats, {}, 1), quantize(floats, {8, kWholeRow, true}, 1)})
      expect_right(conv_case(layer, weights, 1), weights);
    const Weights codes = quantize(floats, {8, kWholeRow}, 1);
    Case on_grid = conv_case(layer, codes, 1);
    on_grid.inputs[Conv::kUnit] = Tensor::from<float>({0.013f}, {});
    on_grid.inputs[Conv::kZero] = Tensor::from<float>({100.0f}, {});
    if (subject().is_offered(on_grid))
      subject().expect_matches_reference(on_grid, 0, error_bound(on_grid, codes, "grid"));
  }
  for (const cpu::Routines& routines : cpu_subject().routines()) {
    for (const cpu::Method& method : cpu::methods()) {
      if (method.name == "bf16" && routines.floats.multiply_pairs == nullptr) continue;
      if (method.name == "widened" && routines.bytes.widen == nullptr) continue;
      for (const cpu::Kernel& kernel : method.kernels) {
        const std::string name = fmt::format("{}/{}/{}", method.name, kernel.name, routines.isa);
        EXPECT_TRUE(method.cost == nullptr || cpu_subject().kernels_run().contains(name)) << name;
      }
    }
  }
}

}  // namespace
}  // namespace nybble::test
