#include "grammar/numbers.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "formats/text.h"
#include "grammar/regex.h"

namespace nybble::grammar {
namespace {

constexpr int kExactDigits = 15;    // A double tells all such numbers apart.
constexpr int kIntegerDigits = 19;  // As many as an int64 has.
constexpr uint64_t kLargestDivisor = 2000;

// The whole part has no zeros in front, and the fraction none behind.
struct Decimal {
  explicit Decimal(std::string_view text) : is_negative(text.starts_with('-')) {
    text.remove_prefix(is_negative ? 1 : 0);
    const size_t point = std::min(text.find('.'), text.size());
    whole = text.substr(0, point);
    whole.erase(0, whole.find_first_not_of('0'));
    fraction = text.substr(std::min(point + 1, text.size()));
    fraction.erase(fraction.find_last_not_of('0') + 1);
  }

  bool is_zero() const { return whole.empty() && fraction.empty(); }

  bool is_negative;
  std::string whole;
  std::string fraction;
};

CharSet digit_set(int digit) { return CharSet::range('0' + digit, '0' + digit); }

CharAutomaton number_shapes(const NumberRules& rules, Budget& budget) {
  const bool is_free = rules.bounds.empty() && rules.divisors.empty();
  if (is_free && !rules.is_integer) {
    return regex_automaton(R"(-?(0|[1-9]\d{0,18})(\.\d{1,17})?([eE][-+]?\d\d?)?)", RegexScope::whole_text, budget);
  }
  int64_t whole_digits = kIntegerDigits;
  int64_t zeros = 0;
  for (const NumberBound& bound : rules.bounds) {
    const Decimal value(bound.value);
    if (bound.is_lower != value.is_negative)
      whole_digits = std::max<int64_t>(whole_digits, std::ssize(value.whole) + 1);
    const size_t first = value.fraction.find_first_not_of('0');
    if (value.whole.empty() && !value.is_zero()) zeros = std::max<int64_t>(zeros, first);
  }
  std::string positive = fmt::format(R"([1-9]\d{{0,{}}})", whole_digits - 1);
  if (!rules.is_integer) {
    positive += fmt::format(R"(|0\.0{{0,{}}}\d{{1,{}}})", zeros, kExactDigits);
    for (int64_t whole = 1; whole < kExactDigits; ++whole)
      positive += fmt::format(R"(|[1-9]\d{{{}}}\.\d{{1,{}}})", whole - 1, kExactDigits - whole);
  }
  return regex_automaton(fmt::format("0|-?({})", positive), RegexScope::whole_text, budget);
}

// Compares a number with the bound, digit by digit. It relies on `number_shapes` for the syntax.
CharAutomaton numbers_within(const NumberBound& bound, Budget& budget) {
  struct Place {
    bool is_negative = false;
    bool is_zero = true;
    bool is_in_fraction = false;
    size_t digits = 0;  // Of the present part, up to one more than the bound has.
    int order = 0;      // Of the magnitudes, by the first digit that differs.

    bool operator<(const Place& other) const {
      return std::tie(is_negative, is_zero, is_in_fraction, digits, order) <
             std::tie(other.is_negative, other.is_zero, other.is_in_fraction, other.digits, other.order);
    }
  };
  const Decimal limit(bound.value);
  const auto past_point = [&](Place place) {
    if (place.is_in_fraction) return place;
    if (place.digits != limit.whole.size()) place.order = place.digits < limit.whole.size() ? -1 : 1;
    return Place{place.is_negative, place.is_zero, true, 0, place.order};
  };
  const auto past_digit = [&](Place place, int digit) {
    place.is_zero &= digit == 0;
    if (place.is_zero && !place.is_in_fraction) return place;
    const std::string& theirs = place.is_in_fraction ? limit.fraction : limit.whole;
    const int their_digit = place.digits < theirs.size() ? theirs[place.digits] - '0' : 0;
    if (place.order == 0) place.order = std::clamp(digit - their_digit, -1, 1);
    place.digits = std::min(place.digits + 1, theirs.size() + 1);
    return place;
  };
  const auto sign_of = [](bool is_zero, bool is_negative) { return is_zero ? 0 : is_negative ? -1 : 1; };

  return explore(Place(), budget, [&](const Place& place, const auto& add_edge) {
    if (place.is_zero && !place.is_in_fraction) add_edge(CharSet::of(U"-"), Place{.is_negative = true});
    add_edge(CharSet::of(U"."), past_point(place));
    for (int digit = 0; digit < 10; ++digit) add_edge(digit_set(digit), past_digit(place, digit));

    const Place end = past_point(place);
    const int magnitude = end.order == 0 && end.digits < limit.fraction.size() ? -1 : end.order;
    const int sign = sign_of(end.is_zero, end.is_negative);
    const int their_sign = sign_of(limit.is_zero(), limit.is_negative);
    const int order = sign != their_sign ? sign - their_sign : sign * magnitude;
    return order == 0 ? !bound.is_exclusive : (order > 0) == bound.is_lower;
  });
}

// In units of the divisor's last decimal place.
CharAutomaton multiples_of(const std::string& text, Budget& budget) {
  const Decimal divisor(text);
  if (divisor.is_negative || divisor.is_zero()) fail("'multipleOf' must be above 0. Correct it.");
  const uint64_t modulus = parse_unsigned(divisor.whole + divisor.fraction).value_or(UINT64_MAX);
  if (modulus > kLargestDivisor)
    fail("'multipleOf' is not supported with digits that spell more than {}. Leave it out.", kLargestDivisor);
  const auto places = std::ssize(divisor.fraction);
  using Place = std::pair<int64_t, uint64_t>;  // The digits past the point, or -1; and the remainder.
  return explore(Place(-1, 0), budget, [&](const Place& place, const auto& add_edge) {
    auto [decimals, remainder] = place;
    if (decimals < 0) add_edge(CharSet::of(U"-"), place);
    if (decimals < 0) add_edge(CharSet::of(U"."), Place(0, remainder));
    for (int digit = 0; digit < 10 && decimals < places; ++digit)
      add_edge(digit_set(digit), Place(decimals < 0 ? -1 : decimals + 1, (remainder * 10 + digit) % modulus));
    for (decimals = std::max<int64_t>(decimals, 0); decimals < places; ++decimals) remainder = remainder * 10 % modulus;
    return remainder == 0;
  });
}

}  // namespace

CharAutomaton number_automaton(const NumberRules& rules, Budget& budget) {
  CharAutomaton numbers = number_shapes(rules, budget);
  for (const NumberBound& bound : rules.bounds) numbers = intersection(numbers, numbers_within(bound, budget), budget);
  for (const std::string& divisor : rules.divisors)
    numbers = intersection(numbers, multiples_of(divisor, budget), budget);
  return numbers;
}

std::string decimal_text(double value) {
  std::string text = fmt::format("{}", std::abs(value));
  const size_t mark = std::min(text.find('e'), text.size());
  const int exponent = mark < text.size() ? std::stoi(text.substr(mark + 1)) : 0;
  text.resize(mark);
  const auto point = static_cast<int>(std::min(text.find('.'), text.size())) + exponent;
  std::erase(text, '.');
  text.insert(0, std::max(1 - point, 0), '0');
  text.resize(std::max<int64_t>(std::ssize(text), point), '0');
  text.insert(std::max(point, 1), ".");
  return value < 0 ? '-' + text : text;
}

}  // namespace nybble::grammar
