#include <gtest/gtest.h>

#include <cstring>

#include "compile/harness.h"

namespace nybble::test {
namespace {

// Element-wise nodes over a few inputs. Some results are read twice, and some are outputs too.
Graph random_arithmetic(uint32_t seed, const Shape& shape) {
  using enum Function;
  std::mt19937 random(seed);
  TestBuilder b;
  const Dims dims = to_dims(shape);
  const ValueId wide = b.float_input("wide", {dims[0], dims[1] * 3});
  std::vector<ValueId> values = {b.float_input("x", dims), b.float_input("row", {dims[1]}), b.random({shape[0], 1})};
  const auto operand = [&] {
    if (random() % 4 == 0) return b.narrow(wide, 1, static_cast<int64_t>(random() % (2 * shape[1])), dims[1]);
    return random() % 2 == 0 ? values.back() : values[random() % values.size()];
  };
  for (int count = 0; count < 60; ++count) {
    const ValueId first = values.back();
    const ValueId second = operand();
    switch (random() % 5) {
      case 0: values.push_back(b.apply(tanh, {first})); break;
      case 1: values.push_back(b.apply(select, {b.apply(less, {first, second}), operand(), b.number(0.5)})); break;
      case 2: values.push_back(b.cast(b.cast(b.times(first, b.number(3)), DType::int8), DType::float32)); break;
      default: values.push_back(b.apply(random() % 2 == 0 ? subtract : max, {first, second}));
    }
    if (random() % 25 == 0) b.output("y" + std::to_string(count), values.back());
  }
  b.output("y", values.back());
  return b.graph();
}

TEST(Formulas, GiveTheBitsOfTheirParts) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const Shape shape = std::vector<Shape>{{1, 1}, {400, 3}, {5, 37}, {9, 1100}}[seed % 4];
    const Graph graph = random_arithmetic(seed, shape);
    const std::vector<NamedTensor> inputs = {{"wide", random_tensor({shape[0], shape[1] * 3}, 1)},
                                             {"x", random_tensor(shape, 2)},
                                             {"row", random_tensor({shape[1]}, 3)}};
    Compiled fused(graph, {.threads = 2});
    EXPECT_NE(fused.steps().find('+'), std::string::npos);
    const std::vector<NamedTensor> got = fused.run(inputs);
    const std::vector<NamedTensor> want = Compiled(graph, {}, false).run(inputs);
    for (size_t i = 0; i < want.size(); ++i)
      ASSERT_EQ(std::memcmp(got[i].tensor.data(), want[i].tensor.data(), want[i].tensor.byte_size()), 0)
          << fused.steps();
  }
}

TEST(Formulas, TakeSlicesAndLeaveWhatOthersReadOrWhatIsSmaller) {
  TestBuilder b;
  const ValueId x = b.float_input("x", {4, 16});
  const ValueId gain = b.apply(Function::exp, {b.float_input("gain", {8})});
  const ValueId gated = b.times(b.narrow(x, 1, 0, 8), b.apply(Function::tanh, {b.narrow(x, 1, 8, 8)}));
  b.output("y", b.plus(b.times(b.add(Softmax{}, {gated}), gain), gated));
  EXPECT_EQ(Compiled(b.graph()).steps(), "exp slice+tanh+slice+multiply softmax multiply+add");
}

}  // namespace
}  // namespace nybble::test
