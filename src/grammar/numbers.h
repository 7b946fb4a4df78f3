#pragma once

#include <string>
#include <vector>

#include "grammar/char_automaton.h"

namespace nybble::grammar {

// Numbers are given as they are written, with no exponent.
struct NumberBound {
  std::string value;
  bool is_lower = false;
  bool is_exclusive = false;
};

struct NumberRules {
  bool is_integer = false;
  std::vector<NumberBound> bounds = {};
  std::vector<std::string> divisors = {};
};

// JSON's numbers that obey the rules. They have so few digits that reading one as a double cannot round it onto a
// bound.
CharAutomaton number_automaton(const NumberRules& rules, Budget& budget);

// The shortest digits that read back as `value`.
std::string decimal_text(double value);

}  // namespace nybble::grammar
