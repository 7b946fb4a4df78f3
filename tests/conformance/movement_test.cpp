#include <fmt/core.h>

#include "base/shape.h"
#include "conformance/cases.h"
#include "support/files.h"

namespace nybble::test {
namespace {

TEST(Movement, CopiesOfEveryElementSize) {
  for (const DType dtype : {DType::uint8, DType::float16, DType::float32, DType::int64}) {
    const auto data = [&](const Shape& shape) { return random_integers(dtype, shape, 1, 0, 255); };
    const std::vector<Case> cases = {
        {Transpose{{1, 0}}, {data({67, 130})}},
        {Transpose{{0, 2, 3, 1}}, {data({2, 3, 9, 11})}},
        {Transpose{{0, 3, 1, 2}}, {data({2, 9, 11, 6})}},
        {Transpose{{0, 2, 1, 3}}, {data({2, 5, 3, 16})}},
        {Transpose{{4, 2, 0, 3, 1}}, {data({2, 3, 4, 1, 5})}},
        {Slice{{1, 9}, {2, -3}, {2, 4}}, {data({5, 10})}},
        {Slice{{0, 3}, {1, 1}, {4, 20}}, {data({4, 25})}},
        {Slice{{2, 1}, {1, 1}, {1, 1}}, {data({4, 3})}},
        {Expand{{3, 4, 17}}, {data({4, 1})}},
        {Expand{{}}, {data({})}},
        {Concat{1}, {data({3, 1, 5}), data({3, 0, 5}), data({3, 9, 5})}},
        {Concat{0}, {data({2, 16}), data({1, 16})}},
        {Concat{2}, {data({3, 4, 1}), data({3, 4, 13})}},
        {Gather{0}, {data({7, 9}), random_integers(DType::int64, {2, 5}, 2, -7, 6)}},
        {Gather{2}, {data({3, 2, 6}), random_integers(DType::int32, {4}, 2, -6, 5)}},
        {Pad{Pad::Mode::constant, {1, 0}, {2, 3}}, {data({0, 2}), data({})}},
        {Cast{DType::float32}, {data({5000})}},
    };
    for (const Case& test : cases) {
      SCOPED_TRACE(
          fmt::format("{} of {} {}", name_of(test.op), name_of(dtype), shape_text(test.inputs[0].value().shape())));
      expect_matches_reference(test);
    }
    for (const Pad::Mode mode : {Pad::Mode::constant, Pad::Mode::reflect, Pad::Mode::edge, Pad::Mode::wrap}) {
      expect_matches_reference({Pad{mode, {0, 2, 7, 0}, {1, 0, 1, 0}}, {data({2, 3, 4, 5}), data({})}});
      expect_matches_reference({Pad{mode, {0, 1}, {0, 3}}, {data({3, 1})}});
    }
  }
  expect_matches_reference({Sizes{Dims(20, -(int64_t{1} << 33)), {20}, DType::int64}, {}});
  expect_matches_reference({Iota{5}, {}});
  expect_matches_reference({Sizes{{3, -1}, {2}, DType::int32}, {}});
}

TEST(Movement, AnIndexOutOfRangeIsAnError) {
  const Case test = {Gather{0}, {random_floats({4, 2}, 1), random_integers(DType::int64, {3}, 1, 4, 4)}};
  EXPECT_THAT([&] { for_each_method(test, [](const MethodResult&) {}); }, fails_with("index 4", "size 4"));
}

}  // namespace
}  // namespace nybble::test
