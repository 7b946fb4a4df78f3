// Looking for words in text that is still arriving.
#pragma once

#include <algorithm>
#include <string_view>

namespace nybble::answers {

constexpr std::string_view kWhiteSpace = " \t\r\n";

// Where the first `word` starts, or else an end of the text that could become one. With neither, the text's size.
inline size_t find_word_or_start(std::string_view text, std::string_view word, bool is_last) {
  if (const size_t whole = text.find(word); whole != std::string_view::npos) return whole;
  size_t start = is_last ? text.size() : text.size() - std::min(text.size(), word.size());
  while (!word.starts_with(text.substr(start))) ++start;
  return start;
}

// Whether more text is needed to tell if it starts with `word`.
inline bool may_become(std::string_view text, std::string_view word, bool is_last) {
  return !is_last && text.size() < word.size() && word.starts_with(text);
}

}  // namespace nybble::answers
