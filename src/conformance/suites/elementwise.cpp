#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "base/elements.h"
#include "conformance/suites.h"

namespace nybble::conformance {
namespace {

// Every size from tiny to huge, of both signs, and the values that need care.
Tensor all_sizes(const Subject& subject) {
  std::vector<float> values = {0, kInfinity, kNan,  0.5f, 1,   1.5f,    2.5f,
                               3, 6,         88.7f, 89,   104, 8388609, std::numeric_limits<float>::max()};
  if (!subject.flushes_subnormals()) values.push_back(1e-42f);
  for (int i = -300; i < 300; ++i) values.push_back(std::pow(1.31f, static_cast<float>(i)));
  for (int i = 0; i < 600; ++i) values.push_back(static_cast<float>(i) / 61);
  for (size_t i = values.size(); i-- > 1;) values.push_back(-values[i]);
  return floats(values);
}

void elementwise_functions_of_one_operand(Subject& subject) {
  constexpr double kFlushed = 0x1p-125;  // Results this small may be zero.
  const struct {
    Elementwise op;
    double roundings;
    double absolute = 0;
    double library_ulps = 0;  // What OpenCL allows the C functions and divisions that a GPU uses for it.
  } cases[] = {
      {{Function::abs}, 0},
      {{Function::negate}, 0},
      {{Function::sign}, 0},
      {{Function::floor}, 0},
      {{Function::ceil}, 0},
      {{Function::round}, 0},
      {{Function::sqrt}, 0, 0, 3},
      {{Function::clamp, -1, 6}, 0},
      {{Function::clamp, 2, 1}, 0},
      {kRelu, 0},
      {{Function::leaky_relu, 0.1f}, 0},
      {{Function::exp}, 4, 0x1p-148, 3},
      {{Function::log}, 6, 0, 3},
      {{Function::sin}, 2, 0, 4},
      {{Function::cos}, 2, 0, 4},
      {{Function::atan}, 2, 0, 5},
      {{Function::snap, 0.25f, 100}, 0},
      {{Function::snap, 0x1p-6f, 0}, 0},
      {{Function::tanh}, 8, 0, 5},
      {{Function::sigmoid}, 8, kFlushed, 6},
      {{Function::softplus}, 10, kFlushed, 6},
      {{Function::elu, 1.5f}, 8},
      {{Function::silu}, 8, 100 * kFlushed, 7},
      {{Function::hard_sigmoid, 0.2f, 0.5f}, 2, kEpsilon},
      {{Function::hard_swish}, 4, 3 * kEpsilon},
      // The formula behind these is good to 1.5e-7 before rounding.
      {{Function::erf}, 10, 0, 16},
      {{Function::gelu}, 6, 3e-7, 17},
      // The cubic's rounding is magnified where the result is all but zero.
      {{Function::gelu_tanh}, 8, 1e-7, 7},
  };
  for (const auto& test : cases) {
    const Note note(subject, name_of(test.op.function));
    const double relative = std::max(test.roundings * kEpsilon, subject.gpu_ulps(test.library_ulps));
    // Below the smallest normal float, a unit in the last place shrinks no further.
    const double smallest =
        (subject.flushes_subnormals() ? 1 : subject.gpu_ulps(test.library_ulps)) * std::numeric_limits<float>::min();
    const double absolute = std::max(test.absolute, smallest);
    subject.expect_matches_reference({test.op, {all_sizes(subject)}}, relative, absolute);
    subject.expect_matches_reference({test.op, {random_floats({}, 1)}}, relative, absolute);
    subject.expect_matches_reference({test.op, {random_floats({3, 8}, 1)}}, relative, absolute);
  }
}

const std::vector<std::pair<Shape, Shape>>& broadcasts() {
  static const std::vector<std::pair<Shape, Shape>> pairs = {
      {{}, {}},         {{37}, {}},          {{}, {5, 3}},
      {{3, 17}, {17}},  {{4, 1}, {1, 19}},   {{2, 3, 1, 9}, {3, 5, 1}},
      {{9001}, {9001}}, {{3, 1, 8}, {5, 1}}, {{2, 700, 3}, {2, 1, 3}},
      {{75, 21}, {21}},
  };
  return pairs;
}

void elementwise_functions_of_two_floats_broadcast(Subject& subject) {
  for (auto function = Function::add; function != Function::select;
       function = static_cast<Function>(static_cast<int>(function) + 1)) {
    if (is_bitwise(function)) continue;
    const Note note(subject, name_of(function));
    const double rounded = function == Function::divide ? subject.gpu_ulps(2.5) : 0;
    const double relative = function == Function::power ? std::max(2 * kEpsilon, subject.gpu_ulps(16)) : rounded;
    for (const auto& [a, b] : broadcasts()) {
      subject.expect_matches_reference(
          {Elementwise{function}, {random_floats(a, 1, -3, 3), random_floats(b, 2, -3, 3)}}, relative);
    }
    const Tensor special = floats({0, 1, -2, kInfinity, -kInfinity, kNan});
    subject.expect_matches_reference({Elementwise{function}, {special.reshaped({6, 1}), special}}, relative);
  }
}

void elementwise_integers_and_booleans(Subject& subject) {
  using enum Function;
  for (const DType dtype : {DType::int32, DType::int64, DType::uint8, DType::boolean, DType::float32}) {
    for (const auto& [a, b] : broadcasts()) {
      const Tensor x = random_integers(dtype, a, 1, -3, 3);
      const Tensor y = random_integers(dtype, b, 2, -3, 3);
      for (const Function function : {add, subtract, multiply, divide, min, max, equal, less, less_equal}) {
        const Note note(subject, fmt::format("{} of {}", name_of(function), name_of(dtype)));
        const double relative = function == divide && is_float(dtype) ? subject.gpu_ulps(2.5) : 0;
        if (dtype != DType::boolean || function >= min)
          subject.expect_matches_reference({Elementwise{function}, {x, y}}, relative);
      }
      if (!is_float(dtype)) subject.expect_matches_reference({Elementwise{bit_xor}, {x, y}});
      subject.expect_matches_reference({Elementwise{select}, {random_integers(DType::boolean, b, 3, 0, 1), x, y}});
    }
  }
}

void elementwise_integers_at_their_extremes(Subject& subject) {
  using enum Function;
  const Tensor values = Tensor::from<int64_t>({0, 1, -1, 2, -7, 63, 16777217, INT32_MIN, INT64_MIN, INT64_MAX}, {10});
  for (const DType dtype : {DType::int32, DType::int64}) {
    const Tensor x = values.to(dtype);
    for (const Function function :
         {divide, modulo, remainder, power, multiply, prelu, bit_and, bit_or, bit_xor, shift_left, shift_right}) {
      const Note note(subject, fmt::format("{} of {}", name_of(function), name_of(dtype)));
      subject.expect_matches_reference_if_offered({Elementwise{function}, {x.reshaped({10, 1}), x}});
    }
    for (const Elementwise& op : {Elementwise{abs}, {negate}, {sign}, {round}, {clamp, -2.5f, 16777216}})
      subject.expect_matches_reference_if_offered({op, {x}});
  }
}

void elementwise_rarer_integers(Subject& subject) {
  using enum Function;
  for (const DType dtype : {DType::int8, DType::uint8, DType::int16, DType::uint16, DType::uint32, DType::uint64}) {
    const Tensor x = Tensor::from<int64_t>({0, 1, -1, 5, -7, INT8_MIN, INT16_MIN, INT32_MIN, INT64_MIN}, {9}).to(dtype);
    for (const Function function : {subtract, multiply, divide, modulo, remainder, bit_and, bit_or, bit_xor, shift_left,
                                    shift_right, max, less}) {
      const Note note(subject, fmt::format("{} of {}", name_of(function), name_of(dtype)));
      subject.expect_matches_reference_if_offered({Elementwise{function}, {x.reshaped({9, 1}), x}});
    }
  }
}

// Exact multiples and their neighbours are where a quotient by way of floats would slip.
void elementwise_quotients_are_exact(Subject& subject) {
  using enum DType;
  for (const DType dtype : {int16, uint16, int32, uint32, int64}) {
    const Note note(subject, name_of(dtype));
    const int64_t highest = size_of(dtype) == sizeof(int16_t) ? INT16_MAX : INT32_MAX;
    std::vector<int64_t> dividends;
    std::vector<int64_t> divisors;
    for (int64_t divisor = 1; divisor < highest; divisor = divisor * 3 + 2) {
      for (const int64_t shortfall : {0, 1}) {
        dividends.push_back(highest / divisor * divisor - shortfall);
        divisors.push_back(divisor);
      }
    }
    const Shape shape = {std::ssize(divisors)};
    for (const Function function : {Function::divide, Function::modulo}) {
      subject.expect_matches_reference_if_offered(
          {Elementwise{function}, {Tensor::from(dividends, shape).to(dtype), Tensor::from(divisors, shape).to(dtype)}});
    }
  }
}

void cast_between_every_kind_of_type(Subject& subject) {
  using enum DType;
  const Tensor reals =
      floats({0, 0.5f, -0.9f, 1.5f, -129, 255.9f, 65520, 2147483648.0f, -1e19f, 1e30f, kInfinity, kNan});
  // The last would round to a tie in fp32, and from there the wrong way in bfloat16.
  const Tensor integers = Tensor::from<int64_t>({0, 1, -1, 256, 2049, -70000, int64_t{1} << 40, 0x40400001}, {8});
  for (const DType from : {float32, float16, int64, int32, uint8, boolean}) {
    for (const DType to : {int64, float32, boolean, bfloat16, float16, int8, uint32}) {
      const Note note(subject, fmt::format("{} to {}", name_of(from), name_of(to)));
      subject.expect_matches_reference({Cast{to}, {(is_float(from) ? reals : integers).to(from)}});
    }
  }
}

}  // namespace

std::vector<Suite> elementwise_suites() {
  return {
      {"Elementwise", "FunctionsOfOneOperand", elementwise_functions_of_one_operand},
      {"Elementwise", "FunctionsOfTwoFloatsBroadcast", elementwise_functions_of_two_floats_broadcast},
      {"Elementwise", "IntegersAndBooleans", elementwise_integers_and_booleans},
      {"Elementwise", "IntegersAtTheirExtremes", elementwise_integers_at_their_extremes},
      {"Elementwise", "RarerIntegers", elementwise_rarer_integers},
      {"Elementwise", "QuotientsAreExact", elementwise_quotients_are_exact},
      {"Cast", "BetweenEveryKindOfType", cast_between_every_kind_of_type},
  };
}

}  // namespace nybble::conformance
