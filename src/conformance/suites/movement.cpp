#include <fmt/core.h>

#include <cmath>

#include "base/shape.h"
#include "conformance/suites.h"

namespace nybble::conformance {
namespace {

void movement_copies_of_every_element_size(Subject& subject) {
  for (const DType dtype : {DType::uint8, DType::float16, DType::float32, DType::int64}) {
    const auto data = [&](const Shape& shape) { return random_integers(dtype, shape, 1, 0, 255); };
    const std::vector<Case> cases = {
        {Transpose{{1, 0}}, {data({67, 130})}},
        {Transpose{{0, 2, 3, 1}}, {data({2, 3, 9, 11})}},
        {Transpose{{0, 3, 1, 2}}, {data({2, 9, 11, 6})}},
        {Transpose{{0, 2, 1, 3}}, {data({2, 5, 3, 16})}},
        {Transpose{{4, 2, 0, 3, 1}}, {data({2, 3, 4, 1, 5})}},
        {Transpose{{1, 0}}, {data({9, 21})}},
        {Transpose{{1, 0}}, {data({2, 77})}},
        {Transpose{{1, 0}}, {data({4, 77})}},
        {Transpose{{1, 0}}, {data({77, 3})}},
        {Transpose{{1, 0}}, {data({77, 4})}},
        {Slice{{0, 70}, {1, -1}, {2, 69}}, {data({2, 71})}},
        {Slice{{0, 1}, {1, 2}, {3, 35}}, {data({3, 70})}},
        {Concat{1}, {data({9, 3}), data({9, 2}), data({9, 8})}},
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
      const Note note(subject, fmt::format("{} of {} {}", name_of(test.op), name_of(dtype),
                                           shape_text(test.inputs[0].value().shape())));
      subject.expect_matches_reference(test);
    }
    for (const Pad::Mode mode : {Pad::Mode::constant, Pad::Mode::reflect, Pad::Mode::edge, Pad::Mode::wrap}) {
      subject.expect_matches_reference({Pad{mode, {0, 2, 7, 0}, {1, 0, 1, 0}}, {data({2, 3, 4, 5}), data({})}});
      subject.expect_matches_reference({Pad{mode, {0, 1}, {0, 3}}, {data({3, 1})}});
    }
  }
  subject.expect_matches_reference({Sizes{Dims(20, -(int64_t{1} << 33)), {20}, DType::int64}, {}});
  subject.expect_matches_reference({Iota{5}, {}});
  subject.expect_matches_reference({Sizes{{3, -1}, {2}, DType::int32}, {}});
}

void movement_an_index_out_of_range_is_an_error(Subject& subject) {
  const Case test = {Gather{0}, {random_floats({4, 2}, 1), random_integers(DType::int64, {3}, 1, 4, 4)}};
  for (const char* text : {"index 4", "size 4"}) subject.expect_refusal(test, text);
}

void movement_casts_to_and_from_float32(Subject& subject) {
  const Tensor special = floats({0, -0.9f, 0.9f, 127.5f, -128.5f, 255.9f, 256, 65519, 65520, 3e-8f, -1e20f,
                                 1 + 0x1p-11f, kInfinity, -kInfinity, std::nanf(""), 7, 200, -100, 1 + 0x3p-11f});
  for (const DType dtype :
       {DType::boolean, DType::uint8, DType::int8, DType::int16, DType::int32, DType::int64, DType::float16}) {
    const Note note(subject, name_of(dtype));
    subject.expect_matches_reference({Cast{dtype}, {special}});
    subject.expect_matches_reference({Cast{dtype}, {random_floats({131}, 1, -300, 300)}});
    subject.expect_matches_reference({Cast{DType::float32}, {random_integers(dtype, {131}, 1, -300, 300)}});
  }
}

}  // namespace

std::vector<Suite> movement_suites() {
  return {
      {"Movement", "CopiesOfEveryElementSize", movement_copies_of_every_element_size},
      {"Movement", "CastsToAndFromFloat32", movement_casts_to_and_from_float32},
      {"Movement", "AnIndexOutOfRangeIsAnError", movement_an_index_out_of_range_is_an_error},
  };
}

}  // namespace nybble::conformance
