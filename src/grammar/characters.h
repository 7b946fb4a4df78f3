#pragma once

#include <map>

#include "grammar/char_automaton.h"
#include "grammar/grammar.h"

namespace nybble::grammar {

// Adds languages of characters to a grammar, as UTF-8. With a `quote`, they are escaped as in a JSON string that it
// encloses.
class CharacterWriter {
 public:
  explicit CharacterWriter(Grammar& grammar) : grammar_(grammar) {}

  Node add(Node from, const CharAutomaton& texts, char quote = 0);
  // With a counter, and no state for each length. It suits only an automaton that accepts in every state, and can
  // always go on.
  Node add_counted(Node from, const CharAutomaton& texts, int64_t least, int64_t most, char quote = 0);

 private:
  void link(Node from, const CharSet& characters, char quote, Node to);
  Node rule_for(const CharSet& characters, char quote, bool takes_any_escape);
  void add_utf8(Node rule, char32_t first, char32_t last);

  Grammar& grammar_;
  std::map<std::tuple<CharSet, char, bool>, Node> rules_;
};

}  // namespace nybble::grammar
