#include "import/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace nybble::families {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// A pair's frequency is 1 / theta to this power.
std::vector<float> rope_exponents(size_t pairs) {
  std::vector<float> exponents(pairs);
  for (size_t pair = 0; pair < pairs; ++pair) exponents[pair] = static_cast<float>(pair) / static_cast<float>(pairs);
  return exponents;
}

// From the slowed frequency at 0 to the original at 1.
float blend_frequency(float frequency, double factor, double kept) {
  const auto share = static_cast<float>(std::clamp(kept, 0.0, 1.0));
  return frequency / static_cast<float>(factor) * (1 - share) + frequency * share;
}

ValueId as_column(Builder& builder, ValueId integers) {
  return builder.reshape(builder.cast(integers, DType::float32), {builder.shape(integers)[0], 1});
}

// [pairs], or [rows, pairs] where they depend on the sequence's length.
ValueId add_frequencies(Builder& builder, const Rope& rope, ValueId lengths) {
  const auto number = [&](double value) { return builder.scalar(value, DType::float32); };
  const auto row = [&](const std::vector<float>& values) {
    return builder.constant(Tensor::from(values, {std::ssize(values)}));
  };
  if (rope.short_length == 0) return row(rope.frequencies);
  const ValueId length = as_column(builder, lengths);
  const ValueId limit = number(static_cast<double>(rope.short_length));
  ValueId when_long = kAbsent;
  if (rope.dynamic_factor == 0) {
    when_long = row(rope.long_frequencies);
  } else {
    const auto pairs = static_cast<double>(rope.frequencies.size());
    ValueId stretch = builder.apply(Function::multiply, {length, number(rope.dynamic_factor)});
    stretch = builder.apply(Function::divide, {stretch, limit});
    stretch = builder.apply(Function::subtract, {stretch, number(rope.dynamic_factor - 1)});
    stretch = builder.apply(Function::power, {stretch, number(pairs / (pairs - 1))});
    const ValueId theta = builder.apply(Function::multiply, {stretch, number(rope.theta)});
    const ValueId periods = builder.apply(Function::power, {theta, row(rope_exponents(rope.frequencies.size()))});
    when_long = builder.apply(Function::divide, {number(1), periods});
  }
  const ValueId is_long = builder.apply(Function::less, {limit, length});
  return builder.apply(Function::select, {is_long, when_long, row(rope.frequencies)});
}

}  // namespace

double Yarn::attention_factor(double weight) const { return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1; }

Rope Rope::plain(double theta, int64_t turned) {
  if (turned < 2 || turned % 2 != 0)
    fail("RoPE would turn {} elements of each head, but it needs pairs. Check the model's head size.", turned);
  Rope rope = {.theta = theta, .frequencies = rope_exponents(turned / 2)};
  for (float& value : rope.frequencies) value = 1 / static_cast<float>(std::pow(theta, value));
  return rope;
}

void Rope::slow_down(double factor) {
  for (float& frequency : frequencies) frequency /= static_cast<float>(factor);
}

void Rope::slow_down(std::span<const float> factors) {
  NYBBLE_ASSERT(factors.size() == frequencies.size());
  for (size_t pair = 0; pair < factors.size(); ++pair) frequencies[pair] /= factors[pair];
}

void Rope::apply_yarn(const Yarn& yarn) {
  const auto pairs = static_cast<double>(frequencies.size());
  const auto pair_with = [&](double turns) {
    return pairs * std::log(yarn.original_context / (turns * kTurn)) / std::log(theta);
  };
  double first = pair_with(yarn.fast_turns);
  double last = pair_with(yarn.slow_turns);
  first = std::max(yarn.truncates ? std::floor(first) : first, 0.0);
  last = std::min(yarn.truncates ? std::ceil(last) : last, 2 * pairs - 1);
  const double width = last == first ? 0.001 : last - first;
  for (size_t pair = 0; pair < frequencies.size(); ++pair)
    frequencies[pair] =
        blend_frequency(frequencies[pair], yarn.factor, 1 - (static_cast<double>(pair) - first) / width);
  attention_factor = static_cast<float>(yarn.attention_factor());
  reach = static_cast<int64_t>(std::min<double>(yarn.original_context * yarn.factor, kLongestAxis));
}

void Rope::apply_llama3(double factor, double original_context, double slow_turns, double fast_turns) {
  for (float& frequency : frequencies) {
    const double turns = original_context * frequency / kTurn;
    // Where the two bounds are equal, the quotient is infinite, which makes a step.
    frequency = blend_frequency(frequency, factor, (turns - slow_turns) / (fast_turns - slow_turns));
  }
}

void Rope::apply_longrope(std::span<const float> short_factors, std::span<const float> long_factors,
                          int64_t original_context) {
  Rope when_long = *this;
  when_long.slow_down(long_factors);
  long_frequencies = std::move(when_long.frequencies);
  slow_down(short_factors);
  short_length = original_context;
}

Rotation add_rotation(Builder& builder, const Rope& rope, ValueId positions, ValueId lengths) {
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(rope.frequencies, is_finite) || !std::ranges::all_of(rope.long_frequencies, is_finite) ||
      !is_finite(rope.attention_factor)) {
    fail("its RoPE settings give numbers that are not finite. Correct them, or download the model again.");
  }
  const ValueId frequencies = add_frequencies(builder, rope, lengths);
  const ValueId places =
      builder.rank(positions) == 1 ? as_column(builder, positions) : builder.cast(positions, DType::float32);
  const ValueId angles = builder.apply(Function::multiply, {places, frequencies});
  const auto scaled = [&](Function function) {
    const ValueId value = builder.apply(function, {angles});
    if (rope.attention_factor == 1) return value;
    return builder.apply(Function::multiply, {value, builder.scalar(rope.attention_factor, DType::float32)});
  };
  return {scaled(Function::cos), scaled(Function::sin)};
}

}  // namespace nybble::families
