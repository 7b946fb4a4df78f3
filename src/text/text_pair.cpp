#include "text/text_pair.h"

#include <algorithm>

#include "base/error.h"

namespace nybble::text {

PairLayout bert_pair(TokenId start, TokenId separator) {
  using enum PairPart::Kind;
  return {{token, start}, {first_text}, {token, separator}, {second_text, 0, 1}, {token, separator, 1}};
}

PairLayout roberta_pair(TokenId start, TokenId separator) {
  using enum PairPart::Kind;
  return {{token, start}, {first_text}, {token, separator}, {token, separator}, {second_text}, {token, separator}};
}

EncodedText join_pair(const PairLayout& layout, std::span<const TokenId> first, std::span<const TokenId> second,
                      int64_t most_tokens, bool truncates_left) {
  using Kind = PairPart::Kind;
  if (std::ranges::count(layout, Kind::second_text, &PairPart::kind) != 1)
    fail("its tokenizer has no place for a second text. Name a cross-encoder.");
  const int64_t room = most_tokens - std::ranges::count(layout, Kind::token, &PairPart::kind);
  if (room < 2) fail("a limit of {} tokens leaves no room for two texts. Raise --context.", most_tokens);

  EncodedText pair = {.is_truncated = std::ssize(first) + std::ssize(second) > room};
  const auto cut = [&](std::span<const TokenId>& text, int64_t size) {
    size = std::min<int64_t>(size, std::ssize(text));
    text = truncates_left ? text.last(size) : text.first(size);
  };
  const bool is_first_longer = first.size() > second.size();
  std::span<const TokenId>& shorter = is_first_longer ? second : first;
  if (pair.is_truncated) cut(shorter, room / 2);
  cut(is_first_longer ? first : second, room - std::ssize(shorter));

  for (const PairPart& part : layout) {
    std::span<const TokenId> tokens = {&part.token, 1};
    if (part.kind != Kind::token) tokens = part.kind == Kind::first_text ? first : second;
    pair.tokens.insert(pair.tokens.end(), tokens.begin(), tokens.end());
    pair.types.resize(pair.tokens.size(), part.type);
  }
  if (std::ranges::count(layout, 0, &PairPart::type) == std::ssize(layout)) pair.types.clear();
  return pair;
}

}  // namespace nybble::text
