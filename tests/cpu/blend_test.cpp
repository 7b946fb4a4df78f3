#include <fmt/core.h>

#include "base/shape.h"
#include "cpu/harness.h"

namespace nybble::test {
namespace {

TEST(Blend, AnyWidthAndNumberOfTaps) {
  const std::vector<Shape> tables = {{1, 9, 1}, {19, 9, 1}, {2, 9, 3}, {2, 9, 7}, {1, 9, 16}, {3, 9, 83}};
  for (const Shape& table : tables) {
    for (const Shape& taps : {Shape{1, 1}, Shape{0, 3}, Shape{5, 23}, Shape{2, 530}}) {
      const Note note(subject(), fmt::format("{} by {}", shape_text(table), shape_text(taps)));
      const Tensor indices = random_integers(DType::int32, taps, 1, 0, 8);
      const Tensor weights = random_floats(taps, 2);
      const auto bound = static_cast<double>(taps[0] * taps[0]) * kEpsilon;
      subject().expect_matches_reference({Blend{1}, {random_floats(table, 3), indices, weights}}, 0, bound);
      const Tensor bytes = random_integers(DType::uint8, table, 3, 0, 255);
      subject().expect_matches_reference({Blend{1}, {bytes, indices, weights}}, 0, bound * kLargestByte);
    }
  }
}

TEST(Blend, RefusesAnIndexOutsideTheTable) {
  for (const int index : {-1, 4}) {
    const Tensor indices = random_integers(DType::int32, {2, 40}, 1, 0, 3);
    indices.mutable_values<int32_t>()[77] = index;
    subject().expect_refusal({Blend{0}, {random_floats({4, 2}, 1), indices, random_floats({2, 40}, 2)}},
                             fmt::format("index {}", index));
  }
}

}  // namespace
}  // namespace nybble::test
