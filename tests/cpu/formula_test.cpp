#include "base/shape.h"
#include "cpu/harness.h"

namespace nybble::test {
namespace {

using Part = Formula::Part;

Part map(Function function, Shape operands) { return {Elementwise{function}, std::move(operands)}; }

TEST(Formula, MixesTypesAndBroadcastsOverRunsOfAnyLength) {
  // where(x * row < column, int32(x * row) * scalar, bytes) - bytes
  const Formula formula = {{map(Function::multiply, {0, 1}),
                            map(Function::less, {5, 2}),
                            {Cast{DType::int32}, {5}},
                            map(Function::multiply, {7, 3}),
                            {Cast{DType::int32}, {4}},
                            map(Function::select, {6, 8, 9}),
                            map(Function::subtract, {10, 9}),
                            {Cast{DType::float32}, {11}}}};
  for (const Shape& shape :
       {Shape{1, 1}, Shape{1, 2100}, Shape{700, 3}, Shape{75, 21}, Shape{40, 67}, Shape{2, 1025}}) {
    const Note note(subject(), shape_text(shape));
    subject().expect_matches_reference(
        {formula,
         {random_floats(shape, 1, -9, 9), random_floats({shape[1]}, 2), random_floats({shape[0], 1}, 3),
          random_integers(DType::int32, {}, 4, 2, 9), random_integers(DType::uint8, shape, 5, 0, 255)}});
  }
}

TEST(Formula, ReadsSlicesWhereTheyLie) {
  for (const int64_t length : {1, 5, 130}) {
    for (const int64_t step : {1, 2, 7}) {
      const auto slice = [&](int64_t start, int64_t rows) {
        return Part{Slice{{1, 0, start}, {1, 2, step}, {2, rows, length}}, {0}};
      };
      const Formula formula = {
          {slice(0, 9), slice(3, 9), slice(1, 1), map(Function::subtract, {1, 2}), map(Function::multiply, {4, 3})}};
      subject().expect_matches_reference({formula, {random_floats({3, 18, length * step + 3}, 1)}});
    }
  }
}

}  // namespace
}  // namespace nybble::test
