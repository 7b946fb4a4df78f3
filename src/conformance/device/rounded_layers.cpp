// Layers on matrix units. The bound for rounded operands is wide, so these cases leave it no room to hide in.
#include <cmath>

#include "base/error.h"
#include "conformance/device/suites.h"
#include "conformance/layers.h"
#include "conformance/random_blocks.h"
#include "quant/quantize.h"

namespace nybble::conformance {
namespace {

bool has_matrix_units(DeviceSubject& subject) {
  const gpu::DeviceInfo& device = subject.backend().device().info();
  return device.capability > 0 || device.has_simd_matrices;
}

// Its weights are integers that even bf16 holds, and each group has its own scale and offset.
Weights whole_weights(const WeightShape& shape, int bits, uint32_t seed) {
  WeightFormat format = {shape,
                         {bits},
                         {seed % 2 == 0 ? DType::float16 : DType::float32,
                          shape.channels < kSmallestGroup ? kWholeRow : 16 + 8 * (seed % 3), seed % 4 == 1}};
  const Shape levels = {shape.rows, format.groups_per_row()};
  const int largest_scale = bits == 8 ? 1 : 3;
  Weights weights = {.format = format,
                     .data = random_integers(DType::uint8, {divide_up(shape.size() * bits, 8)}, seed, 0, 255),
                     .row_stride = shape.depth() * bits,
                     .scales = random_integers(format.scale.dtype, levels, seed + 1, -largest_scale, largest_scale)};
  if (!format.scale.symmetric) weights.offsets = random_integers(format.scale.dtype, levels, seed + 2, -9, 9);
  return weights;
}

// Every sum is an integer that fp32 holds.
void expect_exact_layer(DeviceSubject& subject, const Layer& layer, const Weights& weights, uint32_t seed) {
  const Note note(subject, weights.format.text());
  const Case test = {
      Conv{layer.window, layer.groups}, {random_integers(DType::float32, layer.x, seed, -7, 7), {}}, weights};
  const Tensor want = run_reference(test)[0];
  subject.for_each_method(
      test, [&](const MethodResult& result) { subject.expect_close(result.outputs.at(0), want, exactly); });
}

void small_integers_are_exact(DeviceSubject& subject) {
  if (!has_matrix_units(subject)) return;
  for (const int bits : kCodeWidths) {
    for_each_layer(subject, bits, [&](const Layer& layer, uint32_t seed) {
      // Convolutions then take bf16.
      const Precision precision = seed / 2 % 2 == 0 ? Precision::low : Precision::normal;
      const WithSettings settings(subject, {.precision = precision, .is_for_matrix_units = true});
      if (layer.groups == 1) expect_exact_layer(subject, layer, whole_weights(layer.weight_shape(), bits, seed), seed);
    });
  }
}

void floats_of_sixteen_bits_are_exact(DeviceSubject& subject) {
  if (!has_matrix_units(subject)) return;
  const WithSettings settings(subject, {.precision = Precision::low, .is_for_matrix_units = true});
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    for_each_layer(subject, static_cast<uint32_t>(dtype), [&](const Layer& layer, uint32_t seed) {
      const WeightShape shape = layer.weight_shape();
      const Weights weights = Weights::from_floats(random_integers(dtype, {shape.size()}, seed, -99, 99), shape);
      if (layer.groups == 1) expect_exact_layer(subject, layer, weights, seed);
    });
  }
}

void the_oldest_tensor_cores_are_exact(DeviceSubject& subject) {
  if (subject.backend().device().info().capability == 0) return;
  const WithSettings settings(subject, {.limits = "capability=75", .is_for_matrix_units = true});
  for (const Layer& layer : {Layer{"", {1, 200}, 40}, Layer{"", {5, 200}, 40}, Layer{"", {70, 200}, 70}})
    expect_exact_layer(subject, layer, whole_weights(layer.weight_shape(), 3, 2), 1);
}

// Each row or image of x, and each row of the weights, is as exact as it would be alone, far beyond fp16's range.
void expect_any_size_in(DeviceSubject& subject, const Layer& layer, Weights weights) {
  const Note note(subject, weights.format.text());
  const auto size_of_row = [](int64_t row) { return std::ldexp(1.0f, static_cast<int>(row % 3 - 1) * 50); };
  const Conv op = {layer.window};
  const Case plain = {op, {random_floats(layer.x, 1), {}}, weights};
  const Tensor x = random_floats(layer.x, 1);
  for (int64_t i = 0; i < x.size(); ++i) x.mutable_values<float>()[i] *= size_of_row(i * layer.x[0] / x.size());
  const Case test = {op, {x, {}}, weights};
  const Tensor want = run_reference(test)[0];
  subject.for_each_method(test, [&](const MethodResult& result) {
    // The bound's constant term is for a bias, and would cover all of a small layer.
    const double bound = error_bound(plain, weights, result.method, result.rounding + 0x1p-20) -
                         error_bound(plain, weights, result.method);
    subject.expect_close(result.outputs.at(0), want,
                         [&](int64_t i, double) { return bound * size_of_row(i * layer.x[0] / want.size()); });
  });
}

void expect_any_weights_in(DeviceSubject& subject, const Layer& layer) {
  for (const float size : {1e-12f, 1e12f}) {
    Weights weights = imported_weights(layer.weight_shape(), 8, 32, true, 1);
    weights.scales = random_floats(weights.scales.shape(), 1, -size, size);
    expect_any_size_in(subject, layer, weights);
  }
  for (const float size : {1e-6f, 65504.0f}) {
    Weights weights = whole_weights(layer.weight_shape(), 8, 2);
    weights.scales =
        weights.offsets.emplace(random_floats(weights.scales.shape(), 1, -size, -size * 0.9f).to(DType::float16));
    expect_any_size_in(subject, layer, weights);
  }
  for (const char* type : {"Q6_K", "Q5_K", "IQ4_NL"})
    expect_any_size_in(subject, layer, random_blocks(*find_block_type(type), layer.weight_shape(), 1));
}

void rows_of_any_size_keep_their_digits(DeviceSubject& subject) {
  if (!has_matrix_units(subject)) return;
  const WithSettings settings(subject, {.is_for_matrix_units = true});
  for (const Layer& layer : {Layer{"", {6, 256}, 9}, Layer{"", {3, 256}, 9}}) expect_any_weights_in(subject, layer);
}

void large_images_are_measured_whole(DeviceSubject& subject) {
  if (!has_matrix_units(subject)) return;
  const WithSettings settings(subject, {.is_likeliest_only = true, .is_for_matrix_units = true});
  const Layer layer = {"", {3, 41, 43, 19}, 5, window({2, 2}, {9, 9})};
  const Weights weights = whole_weights(layer.weight_shape(), 4, 2);
  expect_any_size_in(subject, layer, weights);

  // The largest element is in a part of its own, far from the first.
  const Tensor x = random_integers(DType::float32, layer.x, 1, -3, 3);
  x.mutable_values<float>()[36 * 43 * 19] = 4096;
  const Case test = {Conv{layer.window}, {x, {}}, weights};
  subject.expect_matches_reference(test);
}

void only_normal_and_low_precision_round(DeviceSubject& subject) {
  const Layer layer = {"", {9, 64}, 8};
  const Weights halves = float_weights(layer, DType::float16, 1);
  for (const auto& [precision, weights] :
       {std::pair{Precision::high, quantize(halves, {}, 1)}, {Precision::normal, halves}}) {
    const Problem problem = problem_of(make_step(conv_case(layer, weights, 1)), 1);
    const gpu::Target target = {subject.backend().device().info(), precision};
    for (const gpu::Candidate& candidate : gpu::ranked_candidates(gpu::method_named("conv"), problem, target))
      subject.expect(candidate.recipe(problem, target).value().rounding == 0,
                     fmt::format("{} rounds", candidate.kernel->name));
  }
}

}  // namespace

std::vector<DeviceSuite> rounded_layer_suites() {
  return {
      {"GpuMatrixUnits", "SmallIntegersAreExact", small_integers_are_exact},
      {"GpuMatrixUnits", "FloatsOfSixteenBitsAreExact", floats_of_sixteen_bits_are_exact},
      {"GpuMatrixUnits", "TheOldestTensorCoresAreExact", the_oldest_tensor_cores_are_exact},
      {"GpuMatrixUnits", "RowsOfAnySizeKeepTheirDigits", rows_of_any_size_keep_their_digits},
      {"GpuMatrixUnits", "LargeImagesAreMeasuredWhole", large_images_are_measured_whole},
      {"GpuMatrixUnits", "OnlyNormalAndLowPrecisionRound", only_normal_and_low_precision_round},
  };
}

}  // namespace nybble::conformance
