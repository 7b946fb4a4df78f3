#include "text/tokenizer/pipeline.h"

#include <algorithm>
#include <utility>

namespace nybble::text {
namespace {

// Appends the added tokens of `text`, and in their turn passes on the parts between them.
void split_at_added_tokens(const AddedTokenFinder& finder, std::string_view text, std::span<const ByteRange> literal,
                           std::vector<TokenId>& ids, FunctionRef<void(ByteRange)> encode_part) {
  size_t done = 0;
  while (const auto match = finder.next(text, done, literal)) {
    if (match->range.begin > done) encode_part({done, match->range.begin});
    ids.push_back(match->id);
    done = match->range.end;
  }
  if (text.size() > done) encode_part({done, text.size()});
}

// Where `literal` lies once `part` of `text` has been normalised to `size` bytes. Each stretch between two edges is
// measured by how much it lengthens the stretch before it, which cancels what a normalizer does at a text's ends. If
// the sizes do not add up, all of it counts as literal.
std::vector<ByteRange> normalized_ranges(const Normalizer& normalizer, std::string_view text, ByteRange part,
                                         std::span<const ByteRange> literal, size_t size) {
  ByteRange previous = {part.begin, part.begin};
  size_t position = 0;
  const auto advance_to = [&](size_t edge) {
    edge = std::clamp(edge, previous.end, part.end);
    if (edge == previous.end) return position;
    const auto size_up_to = [&](size_t end) {
      return normalizer.apply(text.substr(previous.begin, end - previous.begin), part.begin == 0).size();
    };
    const size_t with = size_up_to(edge);
    const size_t without = size_up_to(previous.end);
    previous = {previous.end, edge};
    return position += with - std::min(with, without);
  };
  std::vector<ByteRange> ranges;
  for (const ByteRange range : ranges_within(literal, part)) {
    ranges.push_back({advance_to(range.begin), advance_to(range.end)});
  }
  if (!ranges.empty() && advance_to(part.end) != size) return {{0, size}};
  return ranges;
}

}  // namespace

void Pipeline::set_added_tokens(std::vector<AddedToken> tokens) {
  enter_added_tokens(tokens, vocabulary);
  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (AddedToken& token : tokens) {
    if (splits_special_tokens && vocabulary.traits(static_cast<TokenId>(token.id)).is_special) continue;
    if (token.normalized && !token.is_spelled_normalized) token.spelling = normalizer.apply(token.spelling);
    (token.normalized ? normalized : raw).push_back(std::move(token));
  }
  raw_tokens_ = AddedTokenFinder(std::move(raw), vocabulary);
  normalized_tokens_ = AddedTokenFinder(std::move(normalized), vocabulary);
}

void Pipeline::encode(std::string_view text, std::span<const ByteRange> literal, std::vector<TokenId>& ids) const {
  // An empty range protects nothing, yet could lie inside a token.
  std::vector<ByteRange> ranges(literal.begin(), literal.end());
  std::erase_if(ranges, [](ByteRange range) { return range.begin >= range.end; });
  split_at_added_tokens(raw_tokens_, text, ranges, ids,
                        [&](ByteRange part) { encode_between_tokens(text, part, ranges, ids); });
}

void Pipeline::encode_between_tokens(std::string_view text, ByteRange part, std::span<const ByteRange> literal,
                                     std::vector<TokenId>& ids) const {
  const std::string normalized = normalizer.apply(text.substr(part.begin, part.end - part.begin), part.begin == 0);
  std::vector<ByteRange> ranges;
  if (!normalized_tokens_.empty()) ranges = normalized_ranges(normalizer, text, part, literal, normalized.size());

  split_at_added_tokens(normalized_tokens_, normalized, ranges, ids, [&](ByteRange plain) {
    const Splitter::Word whole = {std::string_view(normalized).substr(plain.begin, plain.end - plain.begin),
                                  part.begin == 0 && plain.begin == 0};
    splitter.for_each_word(whole, [&](std::string_view word) { encode_word(word, ids); });
  });
}

}  // namespace nybble::text
