#include "quant/quantize.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <random>

#include "base/elements.h"
#include "base/shape.h"
#include "conformance/random_blocks.h"
#include "quant/bit_stream.h"
#include "quant/range_search.h"
#include "support/files.h"

namespace nybble::test {
namespace {

std::vector<float> gaussian(int64_t count, uint32_t seed = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

Weights matrix(const std::vector<float>& values, WeightShape shape) {
  return Weights::from_floats(Tensor::from(values, {shape.size()}), shape);
}

std::vector<float> row_of(const Weights& weights, int64_t row) {
  std::vector<float> values(weights.format.shape.depth());
  weights.read_row(row, values);
  for (float& value : values) value *= weights.row_factor(row);
  return values;
}

std::vector<Quantization> every_width(int64_t group) {
  std::vector<Quantization> all;
  for (const int bits : kCodeWidths) all.insert(all.end(), {{bits, group, false}, {bits, group, true}});
  return all;
}

std::string text(const Quantization& q) { return WeightFormat{{}, {q.bits}, {{}, q.group, q.symmetric}}.text(); }

double squared_error(std::span<const float> weights, int bits, Levels levels) {
  std::vector<uint8_t> codes(weights.size());
  round_to_codes(weights, bits, levels, codes);
  double sum = 0;
  for (size_t i = 0; i < codes.size(); ++i) {
    sum += std::pow(static_cast<double>(levels.scale) * (codes[i] - middle_code(bits)) + levels.offset - weights[i], 2);
  }
  return sum;
}

Levels min_max_levels(std::span<const float> weights, const Quantization& q) {
  const auto [low, high] = std::ranges::minmax(weights);
  const auto middle = static_cast<float>(middle_code(q.bits));
  if (q.symmetric) return {std::max(-low, high) / (middle - 1), 0};
  const float scale = (high - low) / (2 * middle - 1);
  return {scale, low + scale * middle};
}

// Plain rounding misses by at most half a step; storing the levels in fp16 adds 2^-10 of the largest weight.
void expect_group_kept(std::span<const float> got, std::span<const float> want, const Quantization& q) {
  double largest = 0;
  double sum = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    largest = std::max<double>(largest, std::abs(want[i]));
    sum += std::pow(static_cast<double>(got[i]) - want[i], 2);
  }
  const double half_step = min_max_levels(want, q).scale / 2.0;
  const double underflow = largest == 0 ? 0 : middle_code(q.bits) * static_cast<double>(FLT_TRUE_MIN);
  EXPECT_LE(std::sqrt(sum / static_cast<double>(want.size())), half_step + largest / 1024 + underflow)
      << text(q) << ", weights up to " << largest;
}

TEST(BitStream, LaysCodesLowestBitsFirst) {
  const std::vector<uint8_t> codes = {1, 6, 7};
  std::vector<std::byte> stream(2);
  write_bit_stream(codes, 3, stream.data(), 0);
  EXPECT_EQ(stream, (std::vector{std::byte{0b11'110'001}, std::byte{1}}));
}

TEST(BitStream, RoundTripsInTwoPartsAtEveryWidthAndOffset) {
  std::mt19937 random(1);
  for (int bits = 1; bits <= 8; ++bits) {
    for (int64_t split = 0; split <= 17; ++split) {
      std::vector<uint8_t> codes(17);
      for (uint8_t& code : codes) code = random() % (1U << bits);
      std::vector<std::byte> stream(divide_up(std::ssize(codes) * bits, 8));
      write_bit_stream(std::span(codes).subspan(split), bits, stream.data(), split * bits);
      write_bit_stream(std::span(codes).first(split), bits, stream.data(), 0);
      std::vector<uint8_t> read(codes.size());
      read_bit_stream(stream.data(), 0, bits, std::span(read).first(split));
      read_bit_stream(stream.data(), split * bits, bits, std::span(read).subspan(split));
      ASSERT_EQ(read, codes) << bits << " bits, split at " << split;
    }
  }
}

TEST(RangeSearch, NeverLosesToMinMaxAndClearlyWinsOnGaussianWeights) {
  for (const Quantization& q : every_width(kWholeRow)) {
    for (const int64_t count : {3, 16, 32, 300}) {
      double searched = 0;
      double plain = 0;
      for (uint32_t seed = 0; seed < 60; ++seed) {
        std::vector<float> weights = gaussian(count, seed);
        const bool has_outlier = seed % 3 == 0;
        if (has_outlier) weights[0] *= 30;
        const double ours = squared_error(weights, q.bits, search_levels(weights, q.bits, q.symmetric));
        const double theirs = squared_error(weights, q.bits, min_max_levels(weights, q));
        ASSERT_LE(ours, theirs * 1.001 + 1e-10) << text(q) << ", " << count << " weights, seed " << seed;
        searched += has_outlier ? 0 : ours;
        plain += has_outlier ? 0 : theirs;
      }
      if (count == 32) {
        EXPECT_LT(searched, plain * (q.bits == 2 ? 0.7 : 0.9)) << text(q);
      }
    }
  }
}

TEST(Quantize, KeepsEveryGroupOfEveryTapAndCountsItsBytes) {
  constexpr WeightShape kShape = {.rows = 11, .taps = 3, .channels = 37};
  Weights source = matrix(gaussian(kShape.size()), kShape);
  source.row_factors = gaussian(kShape.rows, 2);
  for (const Quantization& q : every_width(16)) {
    const Weights coded = quantize(source, q, 1);
    for (int64_t row = 0; row < kShape.rows; ++row) {
      const std::vector<float> got = row_of(coded, row);
      const std::vector<float> want = row_of(source, row);
      for (int64_t tap = 0; tap < kShape.taps; ++tap) {
        for (const auto& [channel, count] : {std::pair(0, 16), {16, 16}, {32, 5}}) {
          const int64_t first = tap * kShape.channels + channel;
          expect_group_kept(std::span(got).subspan(first, count), std::span(want).subspan(first, count), q);
        }
      }
    }
    const int64_t bytes_per_group = q.symmetric ? 2 : 4;
    EXPECT_EQ(coded.stored_bytes(), divide_up(kShape.size() * q.bits, 8) + kShape.rows * (9 * bytes_per_group + 4));
  }
}

double weighted_error(const Weights& coded, const Weights& source, std::span<const float> importance) {
  double sum = 0;
  for (int64_t row = 0; row < source.format.shape.rows; ++row) {
    const std::vector<float> got = row_of(coded, row);
    const std::vector<float> want = row_of(source, row);
    for (size_t k = 0; k < got.size(); ++k) sum += importance[k] * std::pow(got[k] - want[k], 2);
  }
  return sum;
}

TEST(Quantize, TwoLevelsLoseLittleAndTakeAByteEach) {
  constexpr WeightShape kShape = {.rows = 21, .channels = 576};
  const std::vector<float> alike(kShape.channels, 1);
  for (const float size : {1e-20f, 1.0f, 1e15f}) {
    std::vector<float> values = gaussian(kShape.size());
    for (float& value : values) value *= size;
    std::fill_n(values.begin(), kShape.channels + 40, 0);
    const Weights source = matrix(values, kShape);
    for (const int bits : {2, 3, 4, 5, 6}) {
      const Weights coded = quantize(source, {.bits = bits, .group = 32, .has_two_levels = true}, 2);
      // A scale is off by 1/254 of the block's largest, which is up to 0.13 of a step at the ends of 6 bits.
      EXPECT_LT(weighted_error(coded, source, alike),
                1.1 * weighted_error(quantize(source, {bits, 32}, 1), source, alike))
          << bits << " bits, of size " << size;
      EXPECT_EQ(coded.stored_bytes(), kShape.size() * bits / 8 + kShape.rows * (18 * 2 + 2 * 4 + 4));
    }
  }
}

TEST(Quantize, AChannelThatMattersIsRoundedBest) {
  constexpr WeightShape kShape = {.rows = 40, .channels = 192};
  std::vector<float> importance(kShape.channels, 1e-4f);
  for (size_t k = 5; k < importance.size(); k += 32) importance[k] = 1;
  Weights source = matrix(gaussian(kShape.size()), kShape);
  for (const bool has_two_levels : {false, true}) {
    const Quantization format = {.bits = 4, .group = 32, .has_two_levels = has_two_levels};
    source.importance = nullptr;
    const double plain = weighted_error(quantize(source, format, 1), source, importance);
    source.importance = std::make_shared<const std::vector<float>>(importance);
    EXPECT_LT(weighted_error(quantize(source, format, 1), source, importance), plain / 20);
  }
}

TEST(Quantize, GroupsKeepTheirSizeAloneAndSideBySide) {
  constexpr int64_t kGroup = 32;
  struct Group {
    float centre;
    float spread;
  };
  constexpr std::array<Group, 9> kGroups = {
      {{0, 0}, {0.3f, 0}, {-7, 0}, {0, 1e-9f}, {1e-9f, 1e-11f}, {0, 1e6f}, {1e6f, 10}, {0, 1e-41f}, {0, 2e37f}}};
  for (const Quantization& q : every_width(kGroup)) {
    for (size_t pair = 0; pair < kGroups.size() * kGroups.size(); ++pair) {
      std::vector<float> want = gaussian(2 * kGroup, pair);
      for (size_t i = 0; i < want.size(); ++i) {
        const Group& group = kGroups[i < kGroup ? pair / kGroups.size() : pair % kGroups.size()];
        want[i] = group.centre + group.spread * want[i];
      }
      const std::vector<float> got = row_of(quantize(matrix(want, {1, 1, 2 * kGroup}), q, 1), 0);
      expect_group_kept(std::span(got).first(kGroup), std::span(want).first(kGroup), q);
      expect_group_kept(std::span(got).last(kGroup), std::span(want).last(kGroup), q);
    }
  }
}

TEST(Quantize, DoesNotDependOnTheThreadCount) {
  constexpr WeightShape kShape = {.rows = 67, .taps = 1, .channels = 35};
  const Weights source = matrix(gaussian(kShape.size()), kShape);
  for (const Quantization& q : every_width(16)) {
    const Weights alone = quantize(source, q, 1);
    const Weights together = quantize(source, q, 5);
    for (int64_t row = 0; row < kShape.rows; ++row) ASSERT_EQ(row_of(alone, row), row_of(together, row)) << text(q);
  }
}

TEST(Quantize, RefusesWeightsThatWouldNotDecodeToFiniteOnes) {
  for (const float bad : {NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX}) {
    std::vector<float> values(320, 1);
    values[17 * 16 + 3] = bad;
    EXPECT_THAT([&] { quantize(matrix(values, {20, 1, 16}), {}, 2); }, fails_with("output channel 17", "--bits"));
  }
}

TEST(Weights, ZerosAndOffsetsBothShiftTheLevels) {
  const Weights weights = {.format = {.shape = {1, 1, 2}, .code = {4}, .scale = {.symmetric = false}},
                           .data = Tensor::from<uint8_t>({0x9B}, {1}),
                           .scales = Tensor::from<float>({0.5f}, {1, 1}),
                           .zeros = Tensor::from<uint8_t>({3}, {1, 1}),
                           .offsets = Tensor::from<float>({10}, {1, 1}),
                           .row_factors = {2}};
  EXPECT_THAT(row_of(weights, 0), testing::ElementsAre(28, 26));
}

TEST(Weights, ASliceHasTheRowsOfItsMatrix) {
  const WeightShape shape = {7, 1, 512};
  const Tensor values = Tensor::from(gaussian(shape.size()), {shape.size()});
  const std::array matrices = {Weights::from_floats(values, shape), Weights::from_transposed_floats(values, shape)};
  EXPECT_EQ(row_of(matrices[1], 2)[5], values.values<float>()[5 * 7 + 2]);
  for (const Weights& whole : matrices) {
    const Weights slice = whole.slice_rows(2, 4);
    EXPECT_EQ(slice.format.shape.rows, 4);
    for (int64_t row = 0; row < 4; ++row) EXPECT_EQ(row_of(slice, row), row_of(whole, row + 2)) << whole.format.text();
  }
}

TEST(Weights, ConsumingSparesDataThatIsNotDisposable) {
  const std::vector<float> values = gaussian(64 << 10);
  const Weights weights = matrix(values, {64, 1, 1024});
  int64_t done = 0;
  weights.consume(16, 4, [&](int64_t first, int64_t end) { EXPECT_EQ(first, std::exchange(done, end)); });
  EXPECT_EQ(done, 16);
  EXPECT_TRUE(std::ranges::equal(weights.data.values<float>(), values));
}

TEST(Quantize, BalancingCancelsTheErrorsOfEachKernelAndRow) {
  const WeightShape shape = {5, 9, 64};
  const Weights source = matrix(gaussian(shape.size()), shape);
  for (const Quantization& nearest : {Quantization{8, kWholeRow, true}, Quantization{4, 32}, Quantization{3, 16}}) {
    Quantization balanced = nearest;
    balanced.balanced = true;
    // The squared errors of weights, of kernels' sums and of rows' sums.
    const auto errors_of = [&](const Quantization& quantization) {
      const Weights coded = quantize(source, quantization, 1);
      std::array<double, 3> squares{};
      for (int64_t row = 0; row < shape.rows; ++row) {
        const std::vector<float> got = row_of(coded, row);
        const std::vector<float> want = row_of(source, row);
        std::vector<double> kernels(shape.channels);
        for (int64_t i = 0; i < shape.depth(); ++i) {
          kernels[i % shape.channels] += got[i] - want[i];
          squares[0] += std::pow(got[i] - want[i], 2);
        }
        squares[1] += std::inner_product(kernels.begin(), kernels.end(), kernels.begin(), 0.0);
        squares[2] += std::pow(std::accumulate(kernels.begin(), kernels.end(), 0.0), 2);
      }
      return squares;
    };
    const auto before = errors_of(nearest);
    const auto after = errors_of(balanced);
    EXPECT_LT(after[0], 1.4 * before[0]);
    // A sum that is within half a step has the error of one weight.
    EXPECT_LT(after[1], 2 * before[0] / 9);
    EXPECT_LT(after[2], 4 * before[0] / shape.depth());
  }
}

}  // namespace
}  // namespace nybble::test
