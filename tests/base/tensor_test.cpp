// Number formats, their conversions, and the tensors that hold them.
#include "nybble/tensor.h"

#include <array>
#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/half.h"
#include "base/memory.h"
#include "support/files.h"

namespace nybble::test {
namespace {

using testing::ElementsAre;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

struct Format {
  DType dtype;
  float (*widen)(uint16_t);
  uint16_t (*narrow)(float);
  int fraction_bits;
  int smallest_exponent;
  uint16_t infinity;
};

constexpr std::array<Format, 2> kFormats = {{
    {DType::float16, half_to_float, float_to_half, 10, -14, 0x7c00},
    {DType::bfloat16, bfloat_to_float, float_to_bfloat, 7, -126, 0x7f80},
}};

// From the definition. Infinity's pattern gives the power of two that would come next.
double magnitude_of(const Format& format, int bits) {
  const int exponent = bits >> format.fraction_bits;
  const int significand = bits % (1 << format.fraction_bits) + (exponent == 0 ? 0 : 1 << format.fraction_bits);
  return std::ldexp(significand, format.smallest_exponent + std::max(exponent - 1, 0) - format.fraction_bits);
}

TEST(HalfFloats, EveryPatternWidensExactlyAndComesBack) {
  for (const Format& format : kFormats) {
    for (int bits = 0; bits <= 0xffff; ++bits) {
      const float wide = format.widen(bits);
      const int magnitude = bits & 0x7fff;
      if (magnitude > format.infinity) {
        ASSERT_TRUE(std::isnan(wide) && std::isnan(format.widen(format.narrow(wide)))) << bits;
        continue;
      }
      ASSERT_EQ(std::abs(wide), magnitude == format.infinity ? kInfinity : magnitude_of(format, magnitude)) << bits;
      ASSERT_EQ(std::signbit(wide), bits != magnitude) << bits;
      ASSERT_EQ(format.narrow(wide), bits);
    }
    EXPECT_TRUE(std::isnan(format.widen(format.narrow(std::bit_cast<float>(0x7f800001))))) << "the lowest payload";
  }
}

TEST(HalfFloats, EveryTieGoesToEvenAndItsNeighboursToNearest) {
  for (const Format& format : kFormats) {
    const auto from_double = [&](double value) {
      uint16_t bits = 0;
      store_double(format.dtype, &bits, 0, value);
      return bits;
    };
    for (int below = 0; below < format.infinity; ++below) {
      const double tie = (magnitude_of(format, below) + magnitude_of(format, below + 1)) / 2;
      const auto as_float = static_cast<float>(tie);
      ASSERT_EQ(format.narrow(as_float), below + below % 2);
      ASSERT_EQ(format.narrow(std::nextafter(as_float, 0.0f)), below);
      ASSERT_EQ(format.narrow(std::nextafter(as_float, kInfinity)), below + 1);
      ASSERT_EQ(from_double(tie), below + below % 2);
      ASSERT_EQ(from_double(std::nextafter(tie, 0.0)), below);
      ASSERT_EQ(from_double(-std::nextafter(tie, 1e300)), 0x8000 + below + 1);
    }
    EXPECT_EQ(from_double(1e300), format.infinity);
    EXPECT_EQ(from_double(1e-300), 0);
    EXPECT_GT(from_double(kNan) & 0x7fff, format.infinity);
  }
}

TEST(Elements, FloatsTruncateAndSaturateAndIntegersWrap) {
  const Tensor reals = Tensor::from<float>({-1.9f, 2.9f, 1e30f, -kInfinity, kNan}, {5});
  EXPECT_THAT(to_vector<int8_t>(reals), ElementsAre(-1, 2, 127, -128, 0));
  EXPECT_THAT(to_vector<int64_t>(reals), ElementsAre(-1, 2, INT64_MAX, INT64_MIN, 0));
  EXPECT_THAT(to_vector<uint64_t>(reals), ElementsAre(0, 2, UINT64_MAX, 0, 0));
  const Tensor integers = Tensor::from<int64_t>({0, 256, -1}, {3});
  EXPECT_THAT(to_vector<uint8_t>(integers), ElementsAre(0, 0, 255));
  EXPECT_THAT(to_vector<float>(integers.to(DType::boolean)), ElementsAre(0, 1, 1));
}

TEST(Elements, EveryTypeConvertsToEveryOtherAtAnyAddress) {
  constexpr int kTypes = static_cast<int>(DType::boolean) + 1;
  for (int pair = 0; pair < kTypes * kTypes; ++pair) {
    const auto from = static_cast<DType>(pair / kTypes);
    const auto to = static_cast<DType>(pair % kTypes);
    alignas(8) std::array<std::byte, 17> source{};
    alignas(8) std::array<std::byte, 17> target{};
    store_integer(from, &source[1], 1, 100);
    convert_elements(from, &source[1], to, &target[1], 2);
    EXPECT_EQ(load_double(to, &target[1], 0), 0);
    EXPECT_EQ(load_double(to, &target[1], 1), from == DType::boolean || to == DType::boolean ? 1 : 100)
        << name_of(from) << " to " << name_of(to);
  }
}

TEST(Tensor, CopiesAndReshapesShareElementsButConversionsDoNot) {
  const Tensor tensor = Tensor::from<float>({1, 2, 3, 4}, {2, 2});
  const Tensor converted = tensor.to(DType::float32);
  tensor.reshaped({4}).mutable_values<float>()[3] = 9;
  EXPECT_THAT(to_vector<float>(tensor), ElementsAre(1, 2, 3, 9));
  EXPECT_THAT(to_vector<float>(converted), ElementsAre(1, 2, 3, 4));
}

TEST(Tensor, ZerosAreZeroAndAlignedAtEverySize) {
  for (const int64_t size : {0, 1, 300'000, 3'000'000}) {
    const Tensor tensor = Tensor::zeros(DType::uint8, {size});
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % kAlignment, 0);
    EXPECT_TRUE(to_vector<uint8_t>(tensor) == std::vector<uint8_t>(size));
  }
}

TEST(Tensor, RefusesMisuse) {
  const std::array<float, 4> values{};
  const Tensor view = Tensor::borrow(values.data(), {4});
  EXPECT_THAT([&] { view.mutable_data(); }, fails_with("read-only"));
  EXPECT_THAT([&] { view.values<int32_t>(); }, fails_with("float32", "int32"));
  EXPECT_THAT([&] { view.reshaped({3}); }, fails_with("[3]", "4"));
  EXPECT_THAT([&] { Tensor::borrow(DType::float32, {1}, view.data() + 1).values<float>(); }, fails_with("aligned"));
  EXPECT_THAT([] { Tensor::borrow<float>(nullptr, {1}); }, fails_with("null"));
  EXPECT_THAT([] { Tensor::from<float>({1}, {2}); }, fails_with("[2]", "1"));
  EXPECT_THAT([] { Tensor::zeros(DType::int8, {2, -1}); }, fails_with("negative"));
  EXPECT_THAT([] { Tensor::zeros(DType::int8, {0, INT64_MAX, 2}); }, fails_with("2^48"));
}

}  // namespace
}  // namespace nybble::test
