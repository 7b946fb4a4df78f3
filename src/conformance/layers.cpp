#include "conformance/layers.h"

#include <cmath>

#include "base/elements.h"
#include "quant/quantize.h"
#include "quant/two_levels.h"

namespace nybble::conformance {
namespace {

double largest_magnitude(std::span<const float> values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

}  // namespace

Window window(Shape kernel, Shape strides, const Shape& before, const Shape& after, Shape dilations) {
  const size_t rank = kernel.size();
  strides.resize(rank, 1);
  dilations.resize(rank, 1);
  Window result = {std::move(kernel), std::move(strides), std::move(dilations), to_dims(before), to_dims(after)};
  result.before.resize(rank, 0);
  result.after.resize(rank, 0);
  return result;
}

// Below, at and past the edges of vectors (4, 8, 16), panels (8 to 64), tiles (4, 6), blocks and slabs.
std::vector<Layer> layers() {
  return {
      {"one element", {1, 1}, 1},
      {"one row", {1, 96}, 64},
      {"one row, ragged", {1, 1111}, 23},
      {"two rows", {2, 40}, 33},
      {"three rows", {3, 72}, 17},
      {"five rows, three axes", {1, 5, 64}, 49},
      {"six rows", {6, 37}, 7},
      {"ragged tiles, several slabs", {13, 1111}, 67},
      {"several chunks of rows", {150, 32}, 31},
      {"many panels", {11, 48}, 301},
      {"C1: lopsided, strided and dilated", {1, 11, 12, 2}, 3, window({2, 3}, {2, 3}, {2, 1}, {1, 1}, {3, 2})},
      {"C2: lopsided pads", {1, 6, 10, 4}, 5, window({3, 2}, {2, 1}, {3, 0}, {1, 2})},
      {"C3: groups", {2, 5, 4, 35}, 15, window({3, 3}), 5},
      {"C4: depthwise with a multiplier", {1, 12, 13, 6}, 30, window({3, 3}, {2, 2}, {}, {}, {3, 3}), 6},
      {"C5: a kernel larger than the image", {1, 1, 4, 10}, 6, window({5, 5}, {}, {2, 2}, {2, 2})},
      {"C6: a padded 1x1", {2, 4, 4, 13}, 9, window({1, 1}, {3, 3}, {2, 2}, {2, 2})},
      {"C7: partial Winograd tiles", {1, 13, 22, 40}, 50, window({3, 3}, {}, {0, 1}, {1, 0})},
      {"pads wider than the kernel", {2, 3, 3, 34}, 10, window({2, 1}, {}, {3, 0}, {1, 2}), 2},
      {"a stem", {2, 17, 19, 3}, 24, window({7, 7}, {2, 2}, {3, 3}, {3, 3})},
      {"one channel", {1, 9, 8, 1}, 8, window({5, 5}, {}, {2, 2}, {2, 2})},
      {"few channels, deeper than a slab", {1, 8, 8, 12}, 18, window({5, 5}, {}, {1, 2}, {2, 1})},
      {"a batch of small maps, wide", {3, 3, 3, 20}, 150, window({3, 3}, {}, {1, 1}, {1, 1})},
      {"groups wide enough for int8", {1, 5, 5, 72}, 57, window({3, 3}, {2, 2}, {1, 1}, {1, 1}), 3},
      {"a strided 1x1", {2, 7, 7, 48}, 40, window({1, 1}, {2, 2})},
      {"one output pixel", {1, 3, 3, 33}, 20, window({3, 3})},
      {"1-D", {2, 29, 17}, 19, window({5}, {2}, {4}, {0}, {2})},
      {"3-D", {2, 4, 5, 4, 16}, 9, window({2, 3, 2}, {1, 2, 1}, {1, 1, 0}, {0, 1, 1})},
      {"depthwise 3x3", {2, 7, 7, 67}, 67, window({3, 3}, {}, {1, 1}, {1, 1}), 67},
      {"depthwise 3x3, stride 2", {1, 9, 14, 32}, 32, window({3, 3}, {2, 2}, {0, 0}, {1, 1}), 32},
      {"depthwise 5x5", {1, 6, 9, 20}, 20, window({5, 5}, {}, {2, 2}, {2, 2}), 20},
      {"depthwise 3x5, stride 2", {1, 7, 11, 35}, 70, window({3, 5}, {1, 2}, {1, 2}, {1, 2}), 35},
      {"depthwise 7x7", {1, 5, 6, 33}, 33, window({7, 7}, {}, {3, 3}, {3, 3}), 33},
      {"depthwise 1-D, longer than a run", {1, 300, 5}, 5, window({3}, {}, {1}, {1}), 5},
      {"depthwise with more taps than a block", {1, 140, 3}, 3, window({131}), 3},
  };
}

Weights float_weights(const Layer& layer, DType dtype, uint32_t seed) {
  const WeightShape shape = layer.weight_shape();
  Weights weights = Weights::from_floats(random_floats({shape.size()}, seed).to(dtype), shape);
  weights.row_factors = to_vector<float>(random_floats({shape.rows}, seed + 1, -2, 2));
  return weights;
}

Weights two_level_weights(const Layer& layer, int bits, uint32_t seed) {
  return quantize(float_weights(layer, DType::float32, seed),
                  {.bits = bits, .group = kTwoLevelGroup, .has_two_levels = true}, 1);
}

void for_each_two_level_layer(const std::function<void(const Layer&, const Weights&, uint32_t)>& visit) {
  const std::pair<int, Layer> cases[] = {{2, {"", {3, 192}, 9}},   {3, {"", {1, 224}, 37}}, {4, {"", {1, 576}, 70}},
                                         {4, {"", {13, 960}, 37}}, {5, {"", {17, 352}, 8}}, {6, {"", {1, 1024}, 33}}};
  uint32_t seed = 0;
  for (const auto& [bits, layer] : cases) {
    ++seed;
    visit(layer, two_level_weights(layer, bits, seed), seed);
  }
}

Case conv_case(const Layer& layer, const Weights& weights, uint32_t seed) {
  const std::vector<Elementwise> activations = {
      kNoActivation,         kRelu, {Function::clamp, 0, 6}, {Function::prelu}, {Function::gelu}, {Function::silu},
      {Function::hard_swish}};
  Case test = {Conv{layer.window, layer.groups}, std::vector<std::optional<Tensor>>(Conv::kInputCount), weights};
  // Sizes that vary along a pixel make each block's scale matter.
  Tensor x = random_floats(layer.x, seed, -0.5f, 1);
  for (int64_t i = 0; i < x.size(); ++i) x.mutable_values<float>()[i] *= static_cast<float>(1 << (i / 19 % 4));
  test.inputs[Conv::kX] = x;
  if (seed % 2 == 0) test.inputs[Conv::kResidual] = random_floats(run_reference(test)[0].shape(), seed + 2);
  if (seed % 11 < 3) test.inputs[Conv::kGate] = random_floats(run_reference(test)[0].shape(), seed + 5);
  if (seed % 3 != 0) test.inputs[Conv::kBias] = random_floats({layer.outputs}, seed + 3);
  const Elementwise activation = activations[seed % activations.size()];
  if (activation.function == Function::prelu) test.inputs[Conv::kSlopes] = random_floats({layer.outputs}, seed + 4);
  std::get<Conv>(test.op).activation = activation;
  return test;
}

Case input_weights_case(const Layer& layer, const Weights& weights, uint32_t seed) {
  Case test = conv_case(layer, weights, seed);
  Shape shape = {layer.outputs, layer.weight_shape().channels};
  shape.insert(shape.end(), layer.window.kernel.begin(), layer.window.kernel.end());
  test.inputs[Conv::kWeights] = weights.data.reshaped(shape);
  test.weights.reset();
  return test;
}

Weights imported_weights(const WeightShape& shape, int bits, int64_t group, bool has_zeros, uint32_t seed) {
  const int64_t groups = divide_up(shape.channels, group);
  Weights weights = {.format = {shape, {bits}, {DType::float32, group, !has_zeros}},
                     .data = random_integers(DType::uint8, {shape.rows, groups * group * bits / 8}, seed, 0, 255),
                     .row_stride = groups * group * bits,
                     .scales = random_floats({shape.rows, groups}, seed + 1)};
  if (has_zeros) weights.zeros = random_integers(DType::uint8, {shape.rows, groups}, seed + 2, 0, (1 << bits) - 1);
  return weights;
}

// Rounding errors add up like a random walk, over `depth` sums that are themselves such a walk over the products. A
// wrong weight or tap is an error of the size of one product, some thousand times more.
double error_bound(const Case& test, const Weights& weights, std::string_view method, double rounding) {
  const WeightShape& shape = weights.format.shape;
  std::vector<float> row(shape.depth());
  double largest_weight = 0;
  for (int64_t n = 0; n < shape.rows; ++n) {
    weights.read_row(n, row);
    largest_weight = std::max(largest_weight, largest_magnitude(row) * std::abs(weights.row_factor(n)));
  }
  const double product = largest_weight * largest_magnitude(to_vector<float>(test.inputs[Conv::kX].value()));
  // Winograd's 4x4 transforms multiply values by up to 10 on the way in and 19 on the way out.
  const double growth = method.starts_with("winograd4") ? 16 : 2;
  const bool rounds_levels = method == "int8" || (method.ends_with("_narrow") && weights.format.is_coded());
  const double half_levels =
      rounds_levels && weights.format.float_type() != DType::float16 ? 0x1p-11 * std::sqrt(shape.depth()) * product : 0;
  const double narrow_operands = rounding * (std::sqrt(shape.depth()) + 4) * product;
  return growth * kEpsilon * (static_cast<double>(shape.depth() + 8) * product + 8) + half_levels + narrow_operands;
}

void for_each_layer(Subject& subject, uint32_t variant, const std::function<void(const Layer&, uint32_t)>& visit) {
  uint32_t seed = variant;
  for (const Layer& layer : layers()) {
    if (++seed % 5 != 0 && subject.is_sample()) continue;
    const Note note(subject, layer.why);
    visit(layer, seed);
  }
}

}  // namespace nybble::conformance
