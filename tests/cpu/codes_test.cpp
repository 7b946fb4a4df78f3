// Steps that read or write a quantised model's uint8 codes.
#include <fmt/core.h>

#include <cmath>

#include "base/elements.h"
#include "base/shape.h"
#include "conformance/layers.h"
#include "cpu/harness.h"
#include "plan/backend.h"
#include "quant/quantize.h"

namespace nybble::test {
namespace {

Tensor random_codes(const Shape& shape, uint32_t seed) { return random_integers(DType::uint8, shape, seed, 0, 255); }

// A result that lies all but half-way between two codes may be rounded either way, so a few may be one step off.
void expect_same_codes(const Case& test, double step) {
  const std::vector<float> want = to_vector<float>(run_reference(test)[0]);
  subject().for_each_method(test, [&](const MethodResult& result) {
    const std::vector<float> got = to_vector<float>(result.outputs.at(0));
    size_t differing = 0;
    for (size_t i = 0; i < want.size(); ++i) {
      ASSERT_NEAR(got.at(i), want[i], 1.001 * step) << "element " << i;
      differing += std::abs(got[i] - want[i]) > step / 2 ? 1 : 0;
    }
    EXPECT_LE(differing, 1 + want.size() / 1000);
  });
}

// The seed's bits choose what is codes, and what the layer adds and clamps.
Case requantizing_case(const Layer& layer, const Weights& weights, uint32_t seed) {
  const auto has = [seed](int bit) { return (seed >> bit & 1) != 0; };
  Case test = {Conv{layer.window}, std::vector<std::optional<Tensor>>(Conv::kInputCount), weights};
  test.inputs[Conv::kX] = has(0) ? random_codes(layer.x, seed) : random_floats(layer.x, seed, -2, 3);
  test.inputs[Conv::kUnit] = Tensor::from<float>({0.013f}, {});
  test.inputs[Conv::kZero] = Tensor::from<float>({seed % 3 == 0 ? 0.0f : 101.0f}, {});
  if (seed % 5 != 0) test.inputs[Conv::kBias] = random_floats({layer.outputs}, seed + 1);
  const Shape shape = run_reference(test)[0].shape();

  Conv& conv = std::get<Conv>(test.op);
  const float unit = 0.011f * std::sqrt(static_cast<float>(weights.format.shape.depth()));  // Some results overshoot.
  conv.requantization = {.output = {unit, 77}, .gives_codes = !has(1)};
  if (seed % 7 < 2) conv.activation = {Function::clamp, 0, 99.3f * unit};
  if (has(2)) {
    conv.requantization.sum = {0.913579f * unit, 131};
    conv.requantization.residual = {0.371233f * unit, 55};
    test.inputs[Conv::kResidual] = random_codes(shape, seed + 2);
  } else if (has(3)) {
    test.inputs[Conv::kResidual] = random_floats(shape, seed + 2, -50 * unit, 50 * unit);
  }
  return test;
}

void expect_requantized(const Layer& layer, uint32_t seed) {
  const Weights weights = quantize(float_weights(layer, DType::float32, seed), {8, kWholeRow, true}, 1);
  if (!may_take_codes(Conv{layer.window, layer.groups}, weights.format)) return;
  SCOPED_TRACE(fmt::format("seed {}", seed));
  const Case test = requantizing_case(layer, weights, seed);
  const Requantization& grids = std::get<Conv>(test.op).requantization;
  expect_same_codes(test, grids.gives_codes ? 1 : grids.output.unit);
}

TEST(Codes, EveryKindOfLayerReadsAndWritesThem) { for_each_layer(subject(), 0, expect_requantized); }

TEST(Codes, EveryEndingInEachWidthOfPanel) {
  for (const int64_t outputs : {16, 48, 96, 71}) {
    for (uint32_t seed = 0; seed < 12; seed += is_sample_run() ? 5 : 1)
      expect_requantized({"", {1, 3, 5, 20}, outputs, window({1, 1})}, seed);
  }
}

TEST(Codes, AreEncodedDecodedAndAdded) {
  const ByteGrid a = {0.03f, 120};
  const ByteGrid b = {0.05f, 3};
  const ByteGrid y = {0.041f, 99};
  for (const int64_t size : {1, 63, 64, 257, 70'001}) {
    if (size > 1000 && is_sample_run()) continue;
    const Tensor floats = random_floats({size}, 1, -9, 9);
    floats.mutable_values<float>().back() = size % 2 == 0 ? kInfinity : -1e30f;
    subject().expect_matches_reference({Recode{.y = y}, {floats}});
    subject().expect_matches_reference({Recode{.a = a}, {random_codes({size}, 2)}});
    expect_same_codes({Recode{a, b, y}, {random_codes({size}, 3), random_codes({size}, 4)}}, 1);
    subject().expect_matches_reference({Translate{}, {random_codes({size}, 5), random_codes({kByteCodes}, 6)}});
  }
}

TEST(Codes, ArePooledFourAtATime) {
  for (const int64_t channels : {4, 8, 68, 260}) {
    for (const Window& shape : {window({3, 3}, {2, 2}, {1, 1}, {1, 1}), window({5, 2}, {}, {2, 0}, {2, 1})})
      subject().expect_matches_reference({Pool{Pool::Kind::max, shape}, {random_codes({2, 7, 9, channels}, 1)}});
  }
}

}  // namespace
}  // namespace nybble::test
