#include "grammar/char_set.h"

#include <algorithm>

#include "base/error.h"
#include "text/utf8.h"

namespace nybble::grammar {
namespace {

constexpr char32_t kLastCharacter = 0x10FFFF;
constexpr CharRange kScalarValues[] = {{0, 0xD7FF}, {0xE000, kLastCharacter}};

}  // namespace

CharSet::CharSet(std::vector<CharRange> ranges) {
  std::ranges::sort(ranges);
  for (const CharRange& part : kScalarValues) {
    for (const CharRange& given : ranges) {
      const CharRange next = {std::max(given.first, part.first), std::min(given.last, part.last)};
      if (next.first > next.last) continue;
      if (!ranges_.empty() && next.first <= ranges_.back().last + 1) {
        ranges_.back().last = std::max(ranges_.back().last, next.last);
      } else {
        ranges_.push_back(next);
      }
    }
  }
}

CharSet CharSet::of(std::u32string_view characters) {
  std::vector<CharRange> ranges;
  for (const char32_t character : characters) ranges.push_back({character, character});
  return CharSet(std::move(ranges));
}

bool CharSet::contains(char32_t character) const {
  const auto found = std::ranges::lower_bound(ranges_, character, {}, &CharRange::last);
  return found != ranges_.end() && found->first <= character;
}

CharSet CharSet::operator~() const {
  std::vector<CharRange> gaps;
  char32_t next = 0;
  for (const CharRange& taken : ranges_) {
    if (taken.first > next) gaps.push_back({next, taken.first - 1});
    next = taken.last + 1;
  }
  gaps.push_back({next, kLastCharacter});
  return CharSet(std::move(gaps));
}

CharSet CharSet::operator&(const CharSet& other) const {
  CharSet common;
  auto ours = ranges_.begin();
  auto theirs = other.ranges_.begin();
  while (ours != ranges_.end() && theirs != other.ranges_.end()) {
    const CharRange overlap = {std::max(ours->first, theirs->first), std::min(ours->last, theirs->last)};
    if (overlap.first <= overlap.last) common.ranges_.push_back(overlap);
    ++(ours->last < theirs->last ? ours : theirs);
  }
  return common;
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<CharRange> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) {
    const text::Utf8Character next = text::first_character(text);
    if (!next.is_whole()) fail("it is not UTF-8. Correct it.");
    characters += next.code;
    text.remove_prefix(next.size);
  }
  return characters;
}

}  // namespace nybble::grammar
