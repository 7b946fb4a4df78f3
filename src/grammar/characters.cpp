#include "grammar/characters.h"

#include "grammar/json_tree.h"
#include "grammar/regex.h"
#include "text/utf8.h"

namespace nybble::grammar {
namespace {

CharSet needing_escapes(char quote) {
  return quote == 0 ? CharSet()
                    : CharSet::range(0, 0x1F) | CharSet::of(std::u32string{U'\\', static_cast<char32_t>(quote)});
}

}  // namespace

Node CharacterWriter::add(Node from, const CharAutomaton& texts, char quote) {
  std::vector<Node> nodes(texts.states.size());
  for (Node& node : nodes) node = grammar_.add_node();
  const Node end = grammar_.add_node();
  grammar_.link(from, nodes.front());
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (texts.states[index].accepts) grammar_.link(nodes[index], end);
    for (const auto& [characters, to] : texts.states[index].edges) link(nodes[index], characters, quote, nodes[to]);
  }
  return end;
}

Node CharacterWriter::add_counted(Node from, const CharAutomaton& texts, int64_t least, int64_t most, char quote) {
  std::vector<Node> nodes(texts.states.size());
  for (Node& node : nodes) node = grammar_.add_node();
  const Node end = grammar_.add_node();
  if (least <= most) grammar_.link(from, nodes.front());
  for (size_t index = 0; index < nodes.size(); ++index) {
    grammar_.link(grammar_.leave(nodes[index], least), end);
    const Node counted = grammar_.turn(nodes[index], least, most);
    for (const auto& [characters, to] : texts.states[index].edges) link(counted, characters, quote, nodes[to]);
  }
  return end;
}

// ASCII goes straight there. The rest needs nodes of its own, which a rule shares.
void CharacterWriter::link(Node from, const CharSet& characters, char quote, Node to) {
  const CharSet direct = (characters & CharSet::range(0, 0x7F)) - needing_escapes(quote);
  for (const auto [first, last] : direct.ranges()) grammar_.link_bytes(from, first, last, to);
  const CharSet rest = characters - direct;
  if (rest.empty()) return;
  const Node rule = rule_for(rest, quote, quote != 0 && characters == CharSet::any());
  grammar_.add_edge(from, {.kind = Grammar::Edge::Kind::call, .to = to, .rule = rule});
}

Node CharacterWriter::rule_for(const CharSet& characters, char quote, bool takes_any_escape) {
  const auto [entry, is_new] = rules_.try_emplace({characters, quote, takes_any_escape});
  if (!is_new) return entry->second;
  const Node rule = entry->second = grammar_.add_node();
  const CharSet escaped = characters & needing_escapes(quote);
  const CharSet unescaped = characters - escaped;
  for (const auto [first, last] : unescaped.ranges()) add_utf8(rule, first, last);
  if (escaped.empty()) return rule;

  const Node after_backslash = grammar_.literal(rule, "\\");
  for (char character = 0; character < 0x7F; ++character) {
    if (!escaped.contains(character)) continue;
    const std::string spelled = character == quote ? std::string{quote} : json_escaped({&character, 1}).substr(1);
    grammar_.link(grammar_.literal(after_backslash, spelled), Grammar::kEnd);
  }
  if (takes_any_escape) {
    // A surrogate stands only in a pair.
    constexpr std::string_view kEscapes = R"(/|u([0-9a-ce-fA-CE-F][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2})"
                                          R"(|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})";
    const CharAutomaton escapes = regex_automaton(kEscapes, RegexScope::whole_text, grammar_.budget());
    grammar_.link(add(after_backslash, escapes), Grammar::kEnd);
  }
  return rule;
}

// Splits the range until each byte of its characters has a range of its own.
void CharacterWriter::add_utf8(Node rule, char32_t first, char32_t last) {
  const auto split_after = [&](char32_t middle) {
    add_utf8(rule, first, middle);
    add_utf8(rule, middle + 1, last);
  };
  for (const char32_t longest : {0x7F, 0x7FF, 0xFFFF}) {
    if (first <= longest && last > longest) return split_after(longest);
  }
  for (const char32_t tail : {0x3F, 0xFFF, 0x3FFFF}) {
    if (last <= 0x7F || (first | tail) == (last | tail)) break;
    if ((first & tail) != 0) return split_after(first | tail);
    if ((last & tail) != tail) return split_after((last & ~tail) - 1);
  }
  std::string low;
  std::string high;
  text::append_character(low, first);
  text::append_character(high, last);
  for (size_t index = 0; index < low.size(); ++index) {
    const Node next = index + 1 == low.size() ? Grammar::kEnd : grammar_.add_node();
    grammar_.link_bytes(rule, low[index], high[index], next);
    rule = next;
  }
}

}  // namespace nybble::grammar
