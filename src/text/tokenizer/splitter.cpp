#include "text/tokenizer/splitter.h"

#include <optional>
#include <utility>

#include "formats/json.h"
#include "text/tokenizer/byte_level.h"
#include "text/utf8.h"

namespace nybble::text {
namespace {

// Unicode's punctuation, and all ASCII symbols.
constexpr std::string_view kPunctuationExpression = R"([\p{P}!-/:-@\[-`{-~])";

Delimiter delimiter_of(const Json& behavior) {
  constexpr std::pair<std::string_view, Delimiter> kNames[] = {{"Removed", Delimiter::removed},
                                                               {"Isolated", Delimiter::isolated},
                                                               {"MergedWithPrevious", Delimiter::merged_with_previous},
                                                               {"MergedWithNext", Delimiter::merged_with_next},
                                                               {"Contiguous", Delimiter::contiguous}};
  for (const auto& [name, delimiter] : kNames) {
    if (behavior.as<std::string>() == name) return delimiter;
  }
  behavior.refuse("Removed, Isolated, MergedWithPrevious, MergedWithNext or Contiguous");
}

// Whether two neighbouring spans belong to one word.
bool spans_join(Delimiter delimiter, bool left_is_delimiter, bool right_is_delimiter) {
  switch (delimiter) {
    case Delimiter::merged_with_previous: return !left_is_delimiter && right_is_delimiter;
    case Delimiter::merged_with_next: return left_is_delimiter && !right_is_delimiter;
    case Delimiter::contiguous: return left_is_delimiter == right_is_delimiter;
    default: return false;
  }
}

}  // namespace

SpacePrefix space_prefix_of(const Json& metaspace, std::optional<bool> adds_space) {
  if (adds_space.has_value()) return *adds_space ? SpacePrefix::always : SpacePrefix::never;
  if (!metaspace.get_or("add_prefix_space", true)) return SpacePrefix::never;
  const auto scheme = metaspace.get_or<std::string>("prepend_scheme", "always");
  if (scheme == "always") return SpacePrefix::always;
  if (scheme == "first") return SpacePrefix::first;
  if (scheme == "never") return SpacePrefix::never;
  metaspace.at("prepend_scheme").refuse("always, first or never");
}

void Splitter::add_split(Pattern pattern, Delimiter delimiter, bool inverted) {
  steps_.emplace_back([pattern = std::move(pattern), delimiter, inverted](Word word, Emit emit) {
    ByteRange held;
    bool held_is_delimiter = false;
    const auto flush = [&] {
      if (delimiter != Delimiter::removed || !held_is_delimiter) {
        emit({word.text.substr(held.begin, held.end - held.begin), word.starts_input && held.begin == 0});
      }
      held.begin = held.end;
    };
    const auto add_span = [&](size_t end, bool is_delimiter) {
      if (!spans_join(delimiter, held_is_delimiter, is_delimiter)) flush();
      held.end = end;
      held_is_delimiter = is_delimiter;
    };
    pattern.for_each_match(word.text, [&](ByteRange match) {
      if (match.begin > held.end) add_span(match.begin, inverted);
      add_span(match.end, !inverted);
    });
    if (word.text.size() > held.end) add_span(word.text.size(), inverted);
    flush();
  });
}

void Splitter::add_leading_space() {
  steps_.emplace_back([](Word word, Emit emit) {
    emit({(word.text.starts_with(' ') ? "" : " ") + std::string(word.text), word.starts_input});
  });
}

void Splitter::add_byte_level_spelling() {
  steps_.emplace_back([](Word word, Emit emit) { emit({to_byte_level(word.text), word.starts_input}); });
}

void Splitter::add_bert() {
  add_split(Pattern::regex(R"(\s+)"), Delimiter::removed);
  add_split(Pattern::regex(kPunctuationExpression));
}

void Splitter::add_space_marks(std::string mark, SpacePrefix prefix) {
  steps_.emplace_back([mark = std::move(mark), prefix, space = Pattern::literal(" ")](Word word, Emit emit) {
    std::string marked = space.replace_all(word.text, mark);
    const bool wants_mark = prefix == SpacePrefix::always || (prefix == SpacePrefix::first && word.starts_input);
    if (wants_mark && !marked.starts_with(mark)) marked.insert(0, mark);
    emit({marked, word.starts_input});
  });
}

void Splitter::add_fixed_length(const Json& length) {
  if (length.as<int64_t>() < 1) length.refuse("positive");
  steps_.emplace_back([characters = length.as<int64_t>()](Word word, Emit emit) {
    while (!word.text.empty()) {
      size_t size = 0;
      for (int64_t taken = 0; taken < characters && size < word.text.size(); ++taken) {
        size += first_character(word.text.substr(size)).size;
      }
      emit({word.text.substr(0, size), word.starts_input});
      word = {word.text.substr(size)};
    }
  });
}

void Splitter::add_from_json(const Json& pre_tokenizer, std::optional<bool> adds_space) {
  // Each step is a level of recursion.
  constexpr size_t kMostSteps = 256;
  if (steps_.size() > kMostSteps) pre_tokenizer.refuse("part of a shorter sequence");

  const auto type = pre_tokenizer.get<std::string>("type");
  if (type == "Sequence") {
    for (const Json& step : pre_tokenizer.at("pretokenizers").items()) add_from_json(step, adds_space);
  } else if (type == "Split") {
    add_split(Pattern::from_json(pre_tokenizer.at("pattern")), delimiter_of(pre_tokenizer.at("behavior")),
              pre_tokenizer.get_or("invert", false));
  } else if (type == "ByteLevel") {
    if (adds_space.value_or(pre_tokenizer.get_or("add_prefix_space", true))) add_leading_space();
    if (pre_tokenizer.get_or("use_regex", true)) add_split(Pattern::regex(kGpt2Expression));
    add_byte_level_spelling();
  } else if (type == "Metaspace") {
    const auto mark = pre_tokenizer.get<std::string>("replacement");
    add_space_marks(mark, space_prefix_of(pre_tokenizer, adds_space));
    if (pre_tokenizer.get_or("split", true)) add_split(Pattern::literal(mark), Delimiter::merged_with_next);
  } else if (type == "BertPreTokenizer") {
    add_bert();
  } else if (type == "Whitespace") {
    add_split(Pattern::regex(R"([\w\x{200C}\x{200D}]+|[^\w\x{200C}\x{200D}\s]+)"), Delimiter::removed, true);
  } else if (type == "WhitespaceSplit") {
    add_split(Pattern::regex(R"(\s+)"), Delimiter::removed);
  } else if (type == "CharDelimiterSplit") {
    add_split(Pattern::literal(pre_tokenizer.get<std::string>("delimiter")), Delimiter::removed);
  } else if (type == "Digits") {
    add_split(Pattern::regex(pre_tokenizer.get_or("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)"));
  } else if (type == "Punctuation") {
    const std::optional<Json> behavior = pre_tokenizer.find("behavior");
    add_split(Pattern::regex(kPunctuationExpression), behavior ? delimiter_of(*behavior) : Delimiter::isolated);
  } else if (type == "FixedLength") {
    add_fixed_length(pre_tokenizer.at("length"));
  } else {
    pre_tokenizer.at("type").refuse(
        "a pre-tokenizer that nybble has: BertPreTokenizer, ByteLevel, CharDelimiterSplit, Digits, FixedLength, "
        "Metaspace, Punctuation, Sequence, Split, Whitespace or WhitespaceSplit");
  }
}

void Splitter::run(size_t step, Word word, FunctionRef<void(std::string_view)> visit) const {
  if (word.text.empty()) return;
  if (step == steps_.size()) return visit(word.text);
  steps_[step](word, [&](Word part) { run(step + 1, part, visit); });
}

}  // namespace nybble::text
