// Shape inference, and the folding of shape arithmetic.
#include "compile/harness.h"
#include "support/files.h"

namespace nybble::test {
namespace {

class Building : public testing::Test, public TestBuilder {
 protected:
  ValueId value(Dims shape, DType dtype = DType::float32) { return input("", {dtype, std::move(shape)}); }
  ValueId list(const Dims& values) { return sizes({values, {std::ssize(values)}, DType::int64}); }
  std::string folded(ValueId value) {
    const std::optional<Sizes> known = sizes_of(value);
    return known ? dims_text(known->values) : "not folded";
  }

  const Dim n_ = new_length("n", 1);
};

TEST_F(Building, InfersShapes) {
  const auto shape_of = [&](Op op, std::vector<ValueId> inputs) {
    return dims_text(shape(add(std::move(op), std::move(inputs))));
  };
  const ValueId image = value({n_, 7, 8, 4});
  EXPECT_EQ(shape_of(Conv{square_window(2, 3, 1, 2), 2}, {image, value({6, 2, 3, 3})}), "[n, 4, 4, 6]");
  EXPECT_EQ(shape_of(Pool{Pool::Kind::max, square_window(2, 2, 0, 2), true}, {image}), "[n, 4, 4, 4]");
  EXPECT_EQ(shape_of(Pool{Pool::Kind::max, square_window(2, 2, 1, 2), true}, {image}), "[n, 4, 5, 4]");
  EXPECT_EQ(shape_of(MatMul{}, {image, value({1, 4, 9})}), "[n, 7, 8, 9]");
  EXPECT_EQ(shape_of(Gather{1}, {image, value({2, 3}, DType::int32)}), "[n, 2, 3, 8, 4]");
  EXPECT_EQ(shape_of(Concat{0}, {image, image}), "[2*n, 7, 8, 4]");
  EXPECT_TRUE(graph().requirements.empty());
}

TEST_F(Building, RefusesInputsThatCannotSuit) {
  const ValueId x = value({2, 3});
  const ValueId image = value({1, 2, 2, 3});
  const struct {
    Op op;
    std::vector<ValueId> inputs;
    const char* message;
  } cases[] = {
      {Elementwise{Function::add}, {x, value({4})}, "[2, 3] and [4] do not broadcast"},
      {Elementwise{Function::add}, {x, value({3}, DType::int64)}, "mix float32 and int64"},
      {Elementwise{Function::select}, {x, x, x}, "not bool"},
      {Reshape{{4, 2}}, {x}, "[2, 3] cannot be reshaped to [4, 2]"},
      {Reshape{{-2, -3}}, {x}, "negative size"},
      {Transpose{{0, 0}}, {x}, "not an order"},
      {Concat{1}, {x, value({3, 3})}, "cannot be joined"},
      {Concat{1}, {x, value({2})}, "cannot be joined"},
      {Gather{0}, {x, x}, "not int32 or int64"},
      {MatMul{}, {x, x}, "cannot be multiplied"},
      {Conv{square_window(2, 1)}, {image, value({4, 2, 1, 1})}, "channels"},
      {Conv{square_window(2, 1), 3}, {image, value({4, 1, 1, 1})}, "groups"},
      {Conv{square_window(2, 3)}, {image, value({4, 3, 3, 3})}, "does not fit"},
      {Conv{square_window(2, 1)}, {image, value({4, 3, 1, 1}), value({3})}, "[3] instead of [4]"},
      {Pool{Pool::Kind::max, square_window(2, 1, 0, 0)}, {image}, "positive"},
      {Pad{Pad::Mode::edge, {1}, {0}}, {value({0})}, "no edge"},
      {Softmax{}, {value({})}, "scalar"},
      {Expand{{1 << 30, 1 << 30, 2, 3}}, {x}, "2^48"},
  };
  for (const auto& c : cases) EXPECT_THAT([&] { add(c.op, c.inputs); }, fails_with(c.message));
}

TEST_F(Building, FoldsShapeArithmetic) {
  const ValueId dims = list({n_, 6, 4});
  EXPECT_EQ(folded(add(Gather{0}, {dims, list({-1, 0})})), "[4, n]");
  EXPECT_EQ(folded(add(Concat{0}, {narrow(dims, 0, 0, 2), list({-1})})), "[n, 6, -1]");
  EXPECT_EQ(folded(apply(Function::divide, {add(Reduce{Reduce::Kind::product, 0}, {dims}), list({8})})), "[3*n]");
  EXPECT_EQ(folded(transpose(expand(narrow(dims, 0, 0, 2), {2, 2}), {1, 0})), "[n, n, 6, 6]");
  EXPECT_EQ(folded(cast(cast(list({n_ + 1, 0}), DType::boolean), DType::int32)), "[1, 0]");
  EXPECT_EQ(folded(plus(dims, value({3}, DType::int64))), "not folded");
  EXPECT_THAT([&] { add(Gather{0}, {dims, list({3})}); }, fails_with("index 3"));
}

// The later pairs overflow or divide by zero, which a Dim cannot do but a kernel can.
TEST(SizeFolding, AgreesWithTheKernels) {
  const std::pair<Shape, Shape> operands[] = {
      {{7, -7, 7, -7, 0, 6}, {2, 2, -2, -2, 3, 6}}, {{1, INT64_MAX}, {2, 2}}, {{1, 5}, {2, 0}}};
  for (int code = static_cast<int>(Function::add); code < static_cast<int>(Function::select); ++code) {
    for (const auto& [left, right] : operands) {
      TestBuilder b;
      const Dim n = b.new_length("n", 1);
      b.float_input("x", {n});
      Dims symbolic = to_dims(left);
      for (Dim& dim : symbolic) dim = dim == INT64_MAX ? dim : dim + n - 4;
      const Shape shape = {std::ssize(left)};
      const ValueId other = b.constant(Tensor::from(right, shape));
      const auto function = static_cast<Function>(code);
      b.output("folded", b.apply(function, {b.sizes({symbolic, shape, DType::int64}), other}));
      b.output("computed", b.apply(function, {b.constant(Tensor::from(left, shape)), other}));
      const std::vector<NamedTensor> outputs = run_as_written(b.graph(), {{"x", random_tensor({4}, 1)}});
      EXPECT_EQ(to_vector<int64_t>(outputs[0].tensor), to_vector<int64_t>(outputs[1].tensor)) << name_of(function);
    }
  }
}

}  // namespace
}  // namespace nybble::test
