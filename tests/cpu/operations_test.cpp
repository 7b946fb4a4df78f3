// Everything but convolution.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/shape.h"
#include "cpu/harness.h"
#include "support/files.h"

namespace nybble::test {
namespace {

const float kNan = std::nanf("");

Tensor floats(const std::vector<float>& values) { return Tensor::from(values, {std::ssize(values)}); }

// Every size from tiny to huge, of both signs, and the values that need care.
Tensor all_sizes() {
  std::vector<float> values = {0,    kInfinity, kNan,    0.5f,   1,
                               1.5f, 2.5f,      3,       6,      88.7f,
                               89,   104,       8388609, 1e-42f, std::numeric_limits<float>::max()};
  for (int i = -300; i < 300; ++i) values.push_back(std::pow(1.31f, static_cast<float>(i)));
  for (int i = 0; i < 600; ++i) values.push_back(static_cast<float>(i) / 61);
  for (size_t i = values.size(); i-- > 1;) values.push_back(-values[i]);
  return floats(values);
}

TEST(Elementwise, FunctionsOfOneOperand) {
  constexpr double kFlushed = 0x1p-125;  // Results this small may be zero.
  const struct {
    Elementwise op;
    double roundings;
    double absolute = 0;
  } cases[] = {
      {{Function::abs}, 0},
      {{Function::negate}, 0},
      {{Function::sign}, 0},
      {{Function::floor}, 0},
      {{Function::ceil}, 0},
      {{Function::round}, 0},
      {{Function::sqrt}, 0},
      {{Function::clamp, -1, 6}, 0},
      {{Function::clamp, 2, 1}, 0},
      {kRelu, 0},
      {{Function::leaky_relu, 0.1f}, 0},
      {{Function::exp}, 4, 0x1p-148},
      {{Function::log}, 6},
      {{Function::sin}, 2},
      {{Function::cos}, 2},
      {{Function::tanh}, 8},
      {{Function::sigmoid}, 8, kFlushed},
      {{Function::softplus}, 10, kFlushed},
      {{Function::elu, 1.5f}, 8},
      {{Function::silu}, 8, 100 * kFlushed},
      {{Function::hard_sigmoid, 0.2f, 0.5f}, 2, kEpsilon},
      {{Function::hard_swish}, 4, 3 * kEpsilon},
      // The formula behind these is good to 1.5e-7 before rounding.
      {{Function::erf}, 10},
      {{Function::gelu}, 6, 3e-7},
      // The cubic's rounding is magnified where the result is all but zero.
      {{Function::gelu_tanh}, 8, 1e-7},
  };
  for (const auto& test : cases) {
    SCOPED_TRACE(name_of(test.op.function));
    expect_matches_reference({test.op, {all_sizes()}}, test.roundings * kEpsilon, test.absolute);
    expect_matches_reference({test.op, {random_floats({}, 1)}}, test.roundings * kEpsilon, test.absolute);
  }
}

const std::vector<std::pair<Shape, Shape>>& broadcasts() {
  static const std::vector<std::pair<Shape, Shape>> pairs = {
      {{}, {}},          {{37}, {}},
      {{}, {5, 3}},      {{3, 17}, {17}},
      {{4, 1}, {1, 19}}, {{2, 3, 1, 9}, {3, 5, 1}},
      {{9001}, {9001}},  {{2, 700, 3}, {2, 1, 3}},
  };
  return pairs;
}

TEST(Elementwise, FunctionsOfTwoFloatsBroadcast) {
  for (auto function = Function::add; function != Function::select;
       function = static_cast<Function>(static_cast<int>(function) + 1)) {
    SCOPED_TRACE(name_of(function));
    const double relative = function == Function::power ? 2 * kEpsilon : 0;
    for (const auto& [a, b] : broadcasts()) {
      expect_matches_reference({Elementwise{function}, {random_floats(a, 1, -3, 3), random_floats(b, 2, -3, 3)}},
                               relative);
    }
    const Tensor special = floats({0, 1, -2, kInfinity, -kInfinity, kNan});
    expect_matches_reference({Elementwise{function}, {special.reshaped({6, 1}), special}}, relative);
  }
}

TEST(Elementwise, IntegersAndBooleans) {
  using enum Function;
  for (const DType dtype : {DType::int32, DType::int64, DType::uint8, DType::boolean, DType::float32}) {
    for (const auto& [a, b] : broadcasts()) {
      const Tensor x = random_integers(dtype, a, 1, -3, 3);
      const Tensor y = random_integers(dtype, b, 2, -3, 3);
      for (const Function function : {add, subtract, multiply, divide, min, max, equal, less, less_equal}) {
        SCOPED_TRACE(fmt::format("{} of {}", name_of(function), name_of(dtype)));
        if (dtype != DType::boolean || function >= min) expect_matches_reference({Elementwise{function}, {x, y}});
      }
      expect_matches_reference({Elementwise{select}, {random_integers(DType::boolean, b, 3, 0, 1), x, y}});
    }
  }
}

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
  expect_matches_reference({Iota{5}, {}});
  expect_matches_reference({Sizes{{3, -1}, {2}, DType::int32}, {}});
}

TEST(Movement, AnIndexOutOfRangeIsAnError) {
  const Case test = {Gather{0}, {random_floats({4, 2}, 1), random_integers(DType::int64, {3}, 1, 4, 4)}};
  EXPECT_THAT([&] { for_each_method(test, [](const MethodResult&) {}); }, fails_with("index 4", "size 4"));
}

TEST(MatMul, BatchesBroadcast) {
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{1, 1}, {1, 1}},          {{3, 0}, {0, 2}},           {{2, 1, 7, 33}, {3, 33, 65}},
      {{13, 600}, {2, 600, 17}}, {{14, 50, 8}, {14, 8, 50}}, {{140, 40}, {40, 70}},
  };
  for (const auto& [a, b] : cases) {
    SCOPED_TRACE(shape_text(a));
    expect_matches_reference({MatMul{}, {random_floats(a, 1), random_floats(b, 2)}}, 0,
                             2 * kEpsilon * static_cast<double>(a.back()));
  }
}

TEST(Pool, EveryKind) {
  const std::vector<std::pair<Shape, Window>> cases = {
      {{2, 9, 11, 19}, {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}},
      {{1, 8, 7, 3}, {{2, 3}, {3, 2}, {2, 1}, {0, 2}, {1, 0}}},
      {{2, 5, 33}, {{3}, {3}, {1}, {1}, {1}}},
      {{1, 3, 4, 5, 8}, {{2, 2, 3}, {1, 2, 2}, {1, 1, 1}, {1, 0, 0}, {0, 1, 1}}},
      {{1, 35, 35, 2}, {{34, 34}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}},
  };
  for (const auto& [shape, window] : cases) {
    for (const Pool::Kind kind : {Pool::Kind::max, Pool::Kind::average, Pool::Kind::average_with_pads}) {
      for (const bool round_up : {false, true}) {
        SCOPED_TRACE(shape_text(shape));
        const double roundings = kind == Pool::Kind::max ? 0 : 4 + std::sqrt(element_count(window.kernel));
        expect_matches_reference({Pool{kind, window, round_up}, {random_floats(shape, 1, -2, -1)}},
                                 roundings * kEpsilon);
      }
    }
  }
}

TEST(Reduce, EveryKindAlongEveryAxis) {
  using Kind = Reduce::Kind;
  for (const Shape& shape : {Shape{3, 1, 2}, Shape{2, 131, 19}, Shape{1, 3, 1100}}) {
    for (auto kind = Kind::sum; kind <= Kind::last_argmin; kind = static_cast<Kind>(static_cast<int>(kind) + 1)) {
      for (const Reduce& op : {Reduce{kind, 0}, Reduce{kind, 1}, Reduce{kind, 2}, Reduce{kind, 1, 2}}) {
        SCOPED_TRACE(
            fmt::format("kind {} of {} from axis {}", static_cast<int>(kind), shape_text(shape), op.first_axis));
        expect_matches_reference({op, {random_floats(shape, 1, 0.99f, 1.01f)}},
                                 kind <= Kind::product ? 16 * kEpsilon : 0);
        const Tensor ties = random_integers(DType::float32, shape, 2, -1, 1);
        ties.mutable_values<float>()[4] = kNan;
        expect_matches_reference({op, {ties}}, 2 * kEpsilon);
      }
    }
  }
  for (const Kind kind : {Kind::sum, Kind::max, Kind::min, Kind::product})
    expect_matches_reference({Reduce{kind, 1}, {random_floats({2, 0, 3}, 1)}});
}

TEST(Softmax, AnyLengthAndSize) {
  for (const bool log : {false, true}) {
    for (const int64_t length : {1, 2, 15, 16, 65, 1500}) {
      // Subtracting the largest rounds by up to 20 epsilon, which the exponential makes a relative error.
      expect_matches_reference({Softmax{log}, {random_floats({7, length}, 1, -10, 10)}}, 32 * kEpsilon,
                               log ? 8 * kEpsilon : 0);
    }
    expect_matches_reference({Softmax{log}, {floats({1e30f, -1e30f, -kInfinity, 1e30f, 0})}}, 4 * kEpsilon);
    expect_matches_reference({Softmax{log}, {floats({1, kNan, 2})}});
  }
}

TEST(Norm, AnyLengthWithItsStatistics) {
  for (const bool rms : {false, true}) {
    for (const int64_t length : {1, 3, 16, 33, 130, 1100}) {
      const Tensor x = random_floats({2, 9, length}, 1, 4, 6);
      expect_matches_reference({Norm{rms}, {x}}, 4 * kEpsilon, 4 * kEpsilon);
      expect_matches_reference({Norm{rms}, {x, random_floats({length}, 2), random_floats({length}, 3)}}, 4 * kEpsilon,
                               8 * kEpsilon);
    }
  }
}

// One step of a 16-bit result, by which a rounding that is almost a tie may differ from the reference's.
double rounding_step(DType dtype) {
  if (dtype == DType::float32) return 0;
  return dtype == DType::float16 ? 0x1p-10 : 0x1p-7;
}

TEST(Norm, SixteenBitRowsHaveFloat32Statistics) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    for (const bool rms : {false, true}) {
      for (const int64_t length : {1, 7, 16, 35, 1100}) {
        // N3: the variance is beyond fp16.
        const Tensor x = random_floats({5, length}, 1, -900, 1500).to(dtype);
        const Case test = {Norm{rms}, {x, random_floats({length}, 2), random_floats({length}, 3)}};
        const std::vector<Tensor> want = run_reference(test);
        for_each_method(test, [&](const MethodResult& result) {
          EXPECT_TRUE(is_close(result.outputs[Norm::kY], want[Norm::kY],
                               [&](int64_t, double y) { return rounding_step(dtype) * std::abs(y) + 8 * kEpsilon; }));
          EXPECT_TRUE(is_close(result.outputs[Norm::kMean], want[Norm::kMean],
                               [](int64_t, double) { return 1500 * 4 * kEpsilon; }));
          EXPECT_TRUE(is_close(result.outputs[Norm::kInverseDeviation], want[Norm::kInverseDeviation],
                               [](int64_t, double r) { return 4 * kEpsilon * r; }));
        });
      }
    }
  }
}

TEST(Norm, SixteenBitResultsRoundToEvenAndOverflow) {
  // With a scale of 0, y is the bias.
  const Tensor bias = floats({1 + 0x1p-11f, 1 + 0x3p-11f, 1 + 0x1p-8f, 1 + 0x3p-8f, 65519, 65520, -1e9f, 3.4e38f,
                              0x3p-25f, kInfinity, kNan, std::bit_cast<float>(0x7fffffff)});
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Tensor x = random_floats(bias.shape(), 1).to(dtype);
    for_each_method({Norm{}, {x, Tensor::zeros(DType::float32, bias.shape()), bias}}, [&](const MethodResult& result) {
      EXPECT_TRUE(is_close(result.outputs[Norm::kY], bias.to(dtype), [](int64_t, double) { return 0; }));
    });
  }
}

void expect_gradient_matches_reference(const Shape& shape, DType dtype, bool rms, bool has_scale) {
  SCOPED_TRACE(fmt::format("{} {}, rms {}", shape_text(shape), name_of(dtype), rms));
  const Tensor x = random_floats(shape, 1, 4, 6).to(dtype);
  const std::vector<Tensor> saved = run_reference({Norm{rms, 0.25f}, {x}});
  const Case test = {
      NormGradient{},
      {random_floats(shape, 2).to(dtype), x, has_scale ? std::optional(random_floats({shape.back()}, 3)) : std::nullopt,
       rms ? std::nullopt : std::optional(saved[Norm::kMean]), saved[Norm::kInverseDeviation]}};
  const std::vector<Tensor> want = run_reference(test);
  // Every term is below 4, and the errors of a sum's terms add in squares.
  const double sum_error = 16 * kEpsilon * std::sqrt(static_cast<double>(saved[Norm::kMean].size()));
  for_each_method(test, [&](const MethodResult& result) {
    EXPECT_TRUE(is_close(result.outputs[NormGradient::kDx], want[NormGradient::kDx],
                         [&](int64_t, double dx) { return rounding_step(dtype) * std::abs(dx) + 16 * kEpsilon; }));
    for (const size_t sum : {NormGradient::kDscale, NormGradient::kDbias})
      EXPECT_TRUE(is_close(result.outputs[sum], want[sum], [&](int64_t, double) { return sum_error; })) << sum;
  });
}

TEST(NormGradient, AnyShapeAndType) {
  // Around the edges of a vector, a tile of rows, a block of rows and a block of a row's sum.
  const Shape shapes[] = {{1}, {3, 3}, {4, 16}, {0, 5}, {2, 9, 130}, {129, 17}, {33, 257}, {5, 1100}};
  for (const Shape& shape : shapes) {
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
      expect_gradient_matches_reference(shape, dtype, false, true);
      expect_gradient_matches_reference(shape, dtype, true, dtype == DType::float16);
    }
  }
  if (!is_sample_run()) expect_gradient_matches_reference({50'021, 10}, DType::float32, false, false);  // N6
}

TEST(NormGradient, ScratchDoesNotGrowWithTheRows) {
  const cpu::Target target = {all_routines().front()};
  const cpu::Method& method = *std::ranges::find(cpu::methods(), "norm_gradient", &cpu::Method::name);
  for (const int64_t length : {1, 64, 4096}) {
    const Operand x = {true, DType::float32, {1'000'000'000, length}};
    const Operand vector = {true, DType::float32, {length}};
    const Problem problem = {NormGradient{}, {x, x}, {x, vector, vector}, std::nullopt, 4};
    EXPECT_LT(method.kernels[0].bind(problem, target)->scratch_bytes(), 5 << 18) << length;
  }
}

TEST(Norm, StatisticsAreStable) {
  expect_matches_reference({Norm{}, {floats({50001, 50002, 50003})}}, 4 * kEpsilon);  // N1
  expect_matches_reference({Norm{}, {random_floats({3, 999}, 1, 1e6f, 1e6f + 2)}}, 4 * kEpsilon,
                           4 * kEpsilon);                                                         // As N1
  expect_matches_reference({Norm{}, {random_floats({300'007}, 1)}}, 4 * kEpsilon, 4 * kEpsilon);  // N4
  for (const float value : {4321.0f, 0.1f, 1234567.9f}) {                                         // N2
    const Tensor bias = random_floats({100}, 1);
    for_each_method({Norm{}, {random_floats({100}, 1, value, value), std::nullopt, bias}},
                    [&](const MethodResult& result) {
                      EXPECT_EQ(to_vector<float>(result.outputs.at(Norm::kY)), to_vector<float>(bias));
                      EXPECT_EQ(result.outputs.at(Norm::kMean).values<float>()[0], value);
                      EXPECT_NEAR(result.outputs.at(Norm::kInverseDeviation).values<float>()[0], 316.23, 0.005);
                    });
  }
}

}  // namespace
}  // namespace nybble::test
