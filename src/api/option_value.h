// The kinds of value that options take, and how each is read from text.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_count.h"
#include "base/from_chars.h"

namespace nybble {

struct ValueForm {
  enum class Kind : uint8_t { flag, two_way_flag, integer, real, bytes, word, text, path, repeated, document };

  Kind kind = Kind::text;
  std::string placeholder = {};         // As in "--chunk N".
  std::string expected = {};            // As in "give a number from 0 to 1".
  std::vector<std::string> words = {};  // All that it takes, or for a number, those that stand for one.
  // The command checks these as it parses. The library checks its own, which also allow a field's default.
  double least = 0;
  double most = std::numeric_limits<double>::max();
  bool takes_only_words = false;
};

template <class Part>
struct OptionValue {
  ValueForm form;
  // False if the text is not of this kind.
  std::function<bool(Part&, std::string_view)> store;
};

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value = 0;
  const auto [end, error] = number_from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

namespace option_value {

template <class Field>
struct Held {
  using Type = Field;
};
template <class Inner>
struct Held<std::optional<Inner>> {
  using Type = Inner;
};

// `parse` gives an optional.
template <class Part, class Field, class Parse>
OptionValue<Part> parsed(Field Part::* field, ValueForm form, const Parse& parse) {
  return {std::move(form), [=](Part& part, std::string_view text) {
            const auto value = parse(text);
            if (value) part.*field = static_cast<typename Held<Field>::Type>(*value);
            return value.has_value();
          }};
}

template <class Part, class Field>
OptionValue<Part> flag(Field Part::* field) {
  const auto kind = std::is_same_v<Field, bool> ? ValueForm::Kind::flag : ValueForm::Kind::two_way_flag;
  return parsed(field, {.kind = kind, .expected = "true or false"}, [](std::string_view text) -> std::optional<bool> {
    if (text == "true" || text == "1") return true;
    return text == "false" || text == "0" ? std::optional(false) : std::nullopt;
  });
}

// A `word`, if there is one, stands for `meaning`.
template <class Part, class Field>
OptionValue<Part> count(Field Part::* field, int least, const std::string& word = "", int meaning = 0) {
  using Number = typename Held<Field>::Type;
  ValueForm form = {.kind = ValueForm::Kind::integer,
                    .placeholder = word.empty() ? "N" : "N|" + word,
                    .expected = fmt::format("a whole number from {} up{}", least, word.empty() ? "" : ", or " + word),
                    .least = static_cast<double>(least)};
  if (std::is_signed_v<Number>) form.most = INT32_MAX;
  if (!word.empty()) form.words = {word};
  return parsed(field, std::move(form), [=](std::string_view text) {
    return !word.empty() && text == word ? std::optional<Number>(meaning) : parse_number<Number>(text);
  });
}

template <class Part, class Numbers>
OptionValue<Part> count_among(int Part::* field, const Numbers& numbers) {
  OptionValue<Part> value = count(field, 0);
  for (const int number : numbers) value.form.words.push_back(std::to_string(number));
  value.form.expected = fmt::format("a whole number among {}", fmt::join(numbers, ", "));
  value.form.takes_only_words = true;
  return value;
}

template <class Part, class Field>
OptionValue<Part> real(Field Part::* field, double least, double most, std::string expected) {
  return parsed(field, {ValueForm::Kind::real, "X", std::move(expected), {}, least, most}, &parse_number<double>);
}

template <class Part>
OptionValue<Part> bytes(int64_t Part::* field, bool takes_zero) {
  return parsed(field,
                {.kind = ValueForm::Kind::bytes,
                 .placeholder = "BYTES",
                 .expected = "a size such as 500000, 64M, 64Mi or 1.5G",
                 .least = 1},
                [=](std::string_view text) {
                  const std::optional<int64_t> size = parse_bytes(text);
                  return size == 0 && !takes_zero ? std::nullopt : size;
                });
}

// The words are in the order of the enumeration.
template <class Part, class Field>
OptionValue<Part> choice(Field Part::* field, std::vector<std::string> words) {
  const ValueForm form = {.kind = ValueForm::Kind::word,
                          .expected = fmt::format("one of {}", fmt::join(words, ", ")),
                          .words = words,
                          .takes_only_words = true};
  return parsed(field, form, [words = std::move(words)](std::string_view text) {
    const auto found = std::ranges::find(words, text);
    return found != words.end() ? std::optional(found - words.begin()) : std::nullopt;
  });
}

// The command takes only `names`, if there are any.
template <class Part, class Text>
OptionValue<Part> any_text(Text Part::* field, const std::string& placeholder,
                           const std::vector<std::string>& names = {}) {
  return parsed(field, {.placeholder = placeholder, .words = names, .takes_only_words = !names.empty()},
                [](std::string_view given) { return std::optional(given); });
}

template <class Part>
OptionValue<Part> path(std::string Part::* field, const std::string& placeholder) {
  OptionValue<Part> value = any_text(field, placeholder);
  value.form.kind = ValueForm::Kind::path;
  return value;
}

// JSON text, which the command reads from a file.
template <class Part>
OptionValue<Part> document(std::string Part::* field) {
  OptionValue<Part> value = any_text(field, "FILE");
  value.form.kind = ValueForm::Kind::document;
  return value;
}

// Each use adds one more.
template <class Part>
OptionValue<Part> repeated(std::vector<std::string> Part::* field, std::string placeholder) {
  return {{ValueForm::Kind::repeated, std::move(placeholder)}, [=](Part& part, std::string_view given) {
            (part.*field).emplace_back(given);
            return true;
          }};
}

}  // namespace option_value
}  // namespace nybble
