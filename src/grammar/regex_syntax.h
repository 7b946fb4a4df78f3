#pragma once

#include <string_view>
#include <vector>

#include "grammar/char_automaton.h"

namespace nybble::grammar {

struct RegexNode {
  enum class Kind : uint8_t { characters, sequence, choice, repeat, text_start, text_end };

  Kind kind;
  CharSet characters = {};
  std::vector<RegexNode> parts = {};
  int64_t least = 0;  // Of a repeat.
  int64_t most = 0;
};

RegexNode parse_regex(std::string_view pattern);

}  // namespace nybble::grammar
