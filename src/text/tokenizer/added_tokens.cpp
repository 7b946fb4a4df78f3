#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <utility>

#include "formats/text.h"
#include "text/tokenizer/unicode.h"
#include "text/utf8.h"

namespace nybble::text {
namespace {

// Many vocabularies do not flag the marks of turns, tools and reasoning as special, so that decoding keeps them:
// <｜User｜>, <|START_OF_TURN_TOKEN|>, <tool_response>, [INST], </think>. Others add HTML tags, which are plain text.
bool is_spelled_like_control(std::string_view spelling) {
  const bool is_bracketed =
      (spelling.starts_with('<') && spelling.ends_with('>')) || (spelling.starts_with('[') && spelling.ends_with(']'));
  if (!is_bracketed) return false;
  return spelling.find_first_of("|_:ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string_view::npos ||
         contains(spelling, "｜") || contains(spelling, "think");
}

TokenId id_for_added(const AddedToken& token, Vocabulary& vocabulary) {
  const auto given = static_cast<TokenId>(token.id);
  if (vocabulary.has(token.id) && vocabulary.spelling(given) == token.spelling) return given;
  if (const TokenId known = vocabulary.find(token.spelling); known != kNoToken) return known;

  const bool is_taken = vocabulary.has(token.id) && !vocabulary.spelling(given).empty();
  const int64_t id = token.id == kNoToken || is_taken ? vocabulary.size() : token.id;
  vocabulary.set(id, token.spelling);
  vocabulary.traits(static_cast<TokenId>(id)).is_outside = true;
  return static_cast<TokenId>(id);
}

bool touches_word(std::string_view text, ByteRange range) {
  return (range.begin > 0 && is_word_character(last_character(text.substr(0, range.begin)).code)) ||
         (range.end < text.size() && is_word_character(first_character(text.substr(range.end)).code));
}

}  // namespace

void enter_added_tokens(std::vector<AddedToken>& tokens, Vocabulary& vocabulary) {
  std::erase_if(tokens, [](const AddedToken& token) { return token.spelling.empty(); });
  for (AddedToken& token : tokens) token.id = id_for_added(token, vocabulary);

  std::reverse(tokens.begin(), tokens.end());
  std::vector<AddedToken> kept;
  for (AddedToken& token : tokens) {
    TokenTraits& traits = vocabulary.traits(static_cast<TokenId>(token.id));
    traits.is_special = traits.is_special || token.special;
    traits.is_control = traits.is_special || is_spelled_like_control(token.spelling);
    if (!traits.is_added) kept.push_back(std::move(token));
    traits.is_added = true;
  }
  std::reverse(kept.begin(), kept.end());
  tokens = std::move(kept);
}

std::span<const ByteRange> ranges_within(std::span<const ByteRange> ranges, ByteRange window) {
  const auto first =
      std::partition_point(ranges.begin(), ranges.end(), [&](ByteRange range) { return range.end <= window.begin; });
  const auto last =
      std::partition_point(first, ranges.end(), [&](ByteRange range) { return range.begin < window.end; });
  return {first, last};
}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens, const Vocabulary& vocabulary)
    : vocabulary_(&vocabulary), tokens_(std::move(tokens)) {
  std::vector<PrefixIndex::Entry> entries;
  entries.reserve(tokens_.size());
  for (const AddedToken& token : tokens_) entries.push_back({token.spelling, static_cast<int32_t>(entries.size())});
  index_ = PrefixIndex(std::move(entries));
}

const AddedToken* AddedTokenFinder::longest_at(std::string_view text, size_t at,
                                               std::span<const ByteRange> literal) const {
  const AddedToken* longest = nullptr;
  index_.for_each_prefix(text.substr(at), [&](const PrefixIndex::Entry& entry) {
    const AddedToken& token = tokens_[entry.value];
    const bool is_control = vocabulary_->traits(static_cast<TokenId>(token.id)).is_control;
    if (!is_control || ranges_within(literal, {at, at + entry.key.size()}).empty()) longest = &token;
  });
  return longest;
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::next(std::string_view text, size_t from,
                                                              std::span<const ByteRange> literal) const {
  for (size_t at = from; at < text.size();) {
    const AddedToken* const token = index_.has_key_starting(text[at]) ? longest_at(text, at, literal) : nullptr;
    if (token == nullptr) {
      ++at;
      continue;
    }
    ByteRange range = {at, at + token->spelling.size()};
    at = range.end;
    if (token->single_word && touches_word(text, range)) continue;
    if (token->strips_left) range.begin = from + without_trailing_space(text.substr(from, range.begin - from)).size();
    if (token->strips_right) range.end = text.size() - without_leading_space(text.substr(range.end)).size();
    return Match{range, static_cast<TokenId>(token->id)};
  }
  return std::nullopt;
}

}  // namespace nybble::text
