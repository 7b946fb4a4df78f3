#pragma once

#include <string_view>

#include "grammar/char_automaton.h"

namespace nybble::grammar {

enum class RegexScope : uint8_t { whole_text, anywhere };

// JSON Schema's dialect, which is JavaScript's. What is not regular, or not supported, is refused by name.
CharAutomaton regex_automaton(std::string_view pattern, RegexScope scope, Budget& budget);

}  // namespace nybble::grammar
