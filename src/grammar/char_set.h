#pragma once

#include <compare>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace nybble::grammar {

struct CharRange {
  char32_t first;
  char32_t last;

  auto operator<=>(const CharRange&) const = default;
};

// Unicode scalar values: no surrogates.
class CharSet {
 public:
  CharSet() = default;
  explicit CharSet(std::vector<CharRange> ranges);
  static CharSet of(std::u32string_view characters);
  static CharSet range(char32_t first, char32_t last) { return CharSet({{first, last}}); }
  static CharSet any() { return ~CharSet(); }

  // In order, and apart.
  const std::vector<CharRange>& ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool contains(char32_t character) const;

  CharSet operator~() const;
  CharSet operator&(const CharSet& other) const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator-(const CharSet& other) const { return *this & ~other; }
  bool operator==(const CharSet& other) const = default;
  bool operator<(const CharSet& other) const { return ranges_ < other.ranges_; }

 private:
  std::vector<CharRange> ranges_;
};

// Throws unless it is UTF-8.
std::u32string characters_of(std::string_view text);

}  // namespace nybble::grammar
