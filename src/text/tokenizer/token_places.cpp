#include "text/tokenizer/token_places.h"

#include <algorithm>

#include "text/tokenizer/unicode.h"

namespace nybble::text {
namespace {

// Normalizers, splitters and decoders each add and drop spaces, so only what lies between those is compared.
std::string solid_part(std::string_view text) {
  return without_characters(text,
                            [](char32_t code) { return code == U'\u2581' || (code < 0x80 && is_white_space(code)); });
}

// A text, normalised grapheme by grapheme.
struct SolidText {
  SolidText(const Normalizer& normalizer, std::string_view text) {
    size_t place = 0;
    for_each_grapheme(text, [&](std::string_view grapheme) {
      const std::string normalized = normalizer.apply(grapheme, false);
      const std::string solid = solid_part(normalized);
      // BERT's normalizer makes a word of each Chinese character.
      const bool stands_alone = without_trailing_space(grapheme).empty() || normalized.ends_with(' ');
      if (stands_alone) word_ends.push_back(bytes.size());
      bytes += solid;
      origins.insert(origins.end(), solid.size(), {place, place + grapheme.size()});
      if (stands_alone) word_ends.push_back(bytes.size());
      place += grapheme.size();
    });
    word_ends.push_back(bytes.size());
  }

  bool has_at(size_t place, std::string_view part) const {
    return std::string_view(bytes).substr(place).starts_with(part);
  }

  // An unknown token is the rest of its word, unless the next token starts sooner.
  size_t end_of_unknown(size_t first, const TokenSpelling* next) const {
    if (first == bytes.size()) return first;
    const size_t word_end = *std::ranges::upper_bound(word_ends, first);
    if (next == nullptr || next->may_be_unknown || has_at(word_end, next->bytes)) return word_end;
    size_t end = first + 1;
    while (end < word_end && !has_at(end, next->bytes)) ++end;
    return end;
  }

  std::string bytes;
  std::vector<ByteRange> origins;  // Of each byte.
  std::vector<size_t> word_ends;
};

}  // namespace

std::vector<ByteRange> locate_tokens(const Normalizer& normalizer, std::string_view text,
                                     std::vector<TokenSpelling> tokens) {
  const SolidText solid(normalizer, text);
  for (TokenSpelling& token : tokens) token.bytes = solid_part(token.bytes);
  std::vector<ByteRange> ranges;
  size_t first = 0;
  for (size_t index = 0; index < tokens.size(); ++index) {
    // An added token is spelled as it was before the normalizer.
    std::string spelled = tokens[index].bytes;
    if (!solid.has_at(first, spelled)) spelled = solid_part(normalizer.apply(spelled, false));
    const size_t end = solid.has_at(first, spelled)
                           ? first + spelled.size()
                           : solid.end_of_unknown(first, index + 1 < tokens.size() ? &tokens[index + 1] : nullptr);
    const size_t begin = first < solid.origins.size() ? solid.origins[first].begin : text.size();
    ranges.push_back({begin, end > first ? solid.origins[end - 1].end : begin});
    first = end;
  }
  return ranges;
}

}  // namespace nybble::text
