#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numbers>

#include "compile/harness.h"

namespace nybble::test {
namespace {

using testing::ElementsAre;

class Rewrite : public testing::Test, public TestBuilder {
 protected:
  // The steps that compute `y` and any earlier outputs, which must agree with the graph as written.
  std::string steps_for(ValueId y) {
    Graph whole = graph();
    whole.outputs.push_back({"y", y});
    std::vector<NamedTensor> inputs;
    inputs.reserve(whole.inputs.size());
    for (const Port& port : whole.inputs) {
      inputs.push_back({port.name, random_tensor(*constant_values(whole.shape(port.value)), port.value, 3)});
    }
    Compiled compiled(whole);
    const std::vector<NamedTensor> got = compiled.run(inputs);
    const std::vector<NamedTensor> want = run_as_written(whole, inputs);
    for (size_t i = 0; i < want.size(); ++i) {
      EXPECT_LE(relative_error(got[i].tensor, want[i].tensor), 1e-5f) << compiled.steps();
    }
    return compiled.steps();
  }

  // For the input "x" [1, 1, length].
  std::vector<float> result(ValueId y, const std::vector<float>& x) {
    Graph whole = graph();
    whole.outputs.insert(whole.outputs.begin(), {"y", y});
    return floats(Compiled(whole).run({{"x", Tensor::from(x, {1, 1, std::ssize(x)})}})[0].tensor);
  }

  ValueId line(int64_t length) { return float_input("x", {1, 1, length}); }
  ValueId pad_line(ValueId x, Pad::Mode mode, int64_t before, int64_t after) {
    return add(Pad{mode, {0, 0, before}, {0, 0, after}}, {x});
  }
  ValueId sum_of(int64_t taps, ValueId x) {
    return channels_first(Conv{square_window(1, taps)}, {x, numbers(std::vector<float>(taps, 1), {1, 1, taps})});
  }

  // These are channels-last, so no transposes show among the steps.
  ValueId image() { return float_input("x", {1, 5, 5, 5}); }
  ValueId conv(ValueId x) { return add(Conv{square_window(2, 3, 1)}, {x, random_weights({5, 5, 3, 3}), random({5})}); }

  ValueId divide(ValueId a, ValueId b) { return apply(Function::divide, {a, b}); }
  ValueId mean(ValueId x, int64_t axis) { return add(Reduce{Reduce::Kind::mean, axis}, {x}); }
  ValueId root_mean_square(ValueId x, int64_t axis) {
    return apply(Function::sqrt, {plus(mean(times(x, x), axis), number(1e-3))});
  }
};

TEST_F(Rewrite, PaddingCountsInAnAverage) {
  const ValueId padded = pad_line(line(2), Pad::Mode::constant, 1, 0);
  EXPECT_THAT(result(channels_first(Pool{Pool::Kind::average, square_window(1, 2)}, {padded}), {4, 8}),
              ElementsAre(2, 6));
}

TEST_F(Rewrite, PaddingCountsInAMaximum) {
  const ValueId padded = pad_line(line(2), Pad::Mode::constant, 1, 0);
  EXPECT_THAT(result(channels_first(Pool{Pool::Kind::max, square_window(1, 2)}, {padded}), {-5, -7}),
              ElementsAre(0, -5));
}

TEST_F(Rewrite, ReflectedPaddingIsNotZeros) {
  EXPECT_THAT(result(sum_of(5, pad_line(line(3), Pad::Mode::reflect, 2, 2)), {1, 2, 3}), ElementsAre(11, 10, 9));
}

TEST_F(Rewrite, AnOutputIsNotActivated) {
  const ValueId c = sum_of(1, line(2));
  output("activated", relu(c));
  EXPECT_THAT(result(c, {-3, 2}), ElementsAre(-3, 2));
}

TEST_F(Rewrite, ASharedValueIsNotActivated) {
  const ValueId c = sum_of(1, line(2));
  EXPECT_THAT(result(plus(c, relu(c)), {-3, 2}), ElementsAre(-3, 4));
}

TEST_F(Rewrite, OnlyAConstantAlongChannelsIsABias) {
  const ValueId c = channels_first(Conv{square_window(2, 1)}, {image(), random_weights({5, 5, 1, 1})});
  EXPECT_EQ(steps_for(plus(c, random({5}))), "transpose conv add transpose");
  EXPECT_EQ(steps_for(plus(c, random({5, 1, 1}))), "transpose conv transpose");
}

TEST_F(Rewrite, ABatchNormScalesTheBias) {
  const ValueId c = channels_first(Conv{square_window(1, 1)}, {line(2), numbers({1}, {1, 1, 1}), numbers({2}, {1})});
  EXPECT_THAT(result(plus(times(c, numbers({3}, {1, 1})), numbers({1}, {1, 1})), {0, 0}), ElementsAre(7, 7));
}

TEST_F(Rewrite, AConvolutionAbsorbsWhatFollowsIt) {
  const ValueId x = image();
  EXPECT_EQ(steps_for(relu(plus(x, plus(times(conv(x), random({5})), random({5}))))), "conv");
  EXPECT_EQ(steps_for(apply(Function::subtract, {divide(conv(x), number(3)), random({5})})), "conv");
  EXPECT_EQ(steps_for(apply(Function::prelu, {conv(x), random({5})})), "conv");
  EXPECT_EQ(steps_for(relu(plus(add(MatMul{}, {x, random({5, 7})}), random({7})))), "linear");
}

TEST_F(Rewrite, AConvolutionKeepsTheOrderOfOperations) {
  const ValueId x = image();
  EXPECT_EQ(steps_for(plus(relu(conv(x)), random({5}))), "conv add");
  EXPECT_EQ(steps_for(times(plus(conv(x), x), random({5}))), "conv multiply");
  EXPECT_EQ(steps_for(plus(plus(conv(x), x), x)), "conv add");
  EXPECT_EQ(steps_for(apply(Function::subtract, {random({5}), conv(x)})), "conv subtract");
  EXPECT_EQ(steps_for(apply(Function::prelu, {x, conv(x)})), "conv prelu");
  EXPECT_EQ(steps_for(times(conv(x), random({1, 1, 1, 1, 5}))), "conv multiply");
}

TEST_F(Rewrite, OnlySpatialZerosBecomeAConvolutionsPadding) {
  const ValueId x = image();
  const Pad spatial = {Pad::Mode::constant, {0, 4, 0, 0}, {0, 0, 1, 0}};
  EXPECT_EQ(steps_for(conv(add(spatial, {x, number(0)}))), "conv");
  EXPECT_EQ(steps_for(conv(add(spatial, {x, number(1)}))), "pad conv");
  EXPECT_EQ(steps_for(conv(add(Pad{Pad::Mode::constant, {1, 0, 0, 0}, Dims(4, 0)}, {x}))), "pad conv");
}

TEST_F(Rewrite, ActivationsAreReassembled) {
  const ValueId x = image();
  const auto half_gated = [&](ValueId curve) { return times(times(x, plus(curve, number(1))), number(0.5)); };
  const ValueId cubic = plus(x, times(number(0.044715), times(times(x, x), x)));
  const ValueId ramp = add(Elementwise{Function::clamp, 0, 6}, {plus(x, number(3))});
  EXPECT_EQ(steps_for(times(apply(Function::sigmoid, {x}), x)), "silu");
  EXPECT_EQ(steps_for(divide(times(x, ramp), number(6))), "hard_swish");
  EXPECT_EQ(steps_for(half_gated(apply(Function::erf, {divide(x, number(std::numbers::sqrt2))}))), "gelu");
  EXPECT_EQ(steps_for(half_gated(apply(Function::tanh, {times(cubic, number(0.7978846))}))), "gelu_tanh");

  EXPECT_EQ(steps_for(times(apply(Function::sigmoid, {relu(x)}), x)), "clamp+sigmoid+multiply");
  EXPECT_EQ(steps_for(divide(times(x, ramp), number(5))), "add+clamp+multiply+divide");
  EXPECT_EQ(steps_for(half_gated(apply(Function::erf, {divide(x, number(1.4))}))), "divide+erf+add+multiply+multiply");
}

TEST_F(Rewrite, NormsAreReassembled) {
  const ValueId x = image();
  const ValueId centred = apply(Function::subtract, {x, mean(x, 3)});
  const ValueId layer_norm = divide(centred, root_mean_square(centred, 3));
  EXPECT_EQ(steps_for(plus(times(layer_norm, random({5})), random({5}))), "norm");
  EXPECT_EQ(steps_for(times(random({5}), times(x, divide(number(1), root_mean_square(x, 3))))), "norm");

  EXPECT_EQ(steps_for(times(plus(layer_norm, random({5})), random({5}))), "norm multiply");
  EXPECT_EQ(steps_for(times(layer_norm, random({5, 1}))), "norm multiply");
  EXPECT_EQ(steps_for(divide(x, root_mean_square(x, 2))), "multiply reduce add+sqrt divide");
}

TEST_F(Rewrite, AConvolutionalNetworkHasNoTransposeInside) {
  const auto layer = [&](ValueId x, int64_t outputs, int64_t kernel) {
    const ValueId weights = random_weights({outputs, shape(x)[1].value(), kernel, kernel});
    return channels_first(Conv{square_window(2, kernel, kernel / 2)}, {x, weights});
  };
  const auto global_mean = [&](ValueId x) { return add(Reduce{Reduce::Kind::mean, 2, 2}, {x}); };
  ValueId x = relu(times(layer(float_input("x", {2, 3, 8, 8}), 4, 3), random({4, 1, 1})));
  x = channels_first(Pool{Pool::Kind::max, square_window(2, 2, 0, 2)}, {x});
  x = times(x, apply(Function::sigmoid, {layer(global_mean(x), 4, 1)}));
  x = add(Concat{1}, {narrow(x, 1, 1, 2), relu(plus(layer(x, 4, 3), x))});
  x = add(MatMul{}, {reshape(global_mean(layer(x, 5, 1)), {2, 5}), random({5, 3})});
  EXPECT_EQ(steps_for(x), "transpose conv pool reduce conv multiply slice conv concat conv reduce linear");
}

TEST_F(Rewrite, AnIndexOverSeveralAxesCountsInTheOrderAsWritten) {
  const ValueId swapped = transpose(float_input("x", {4, 3, 5}), {0, 2, 1});
  EXPECT_EQ(steps_for(add(Reduce{Reduce::Kind::first_argmax, 1, 2}, {swapped})), "transpose reduce");
}

TEST_F(Rewrite, ConstantsAreFoldedAndUnusedNodesDropped) {
  const ValueId x = image();
  conv(x);
  EXPECT_EQ(steps_for(times(x, apply(Function::exp, {plus(random({5}), number(1))}))), "multiply");
}

}  // namespace
}  // namespace nybble::test
