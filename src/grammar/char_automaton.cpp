#include "grammar/char_automaton.h"

#include <algorithm>
#include <optional>
#include <set>

namespace nybble::grammar {
namespace {

class WordPrefixes {
 public:
  WordPrefixes(std::span<const std::string> words, Budget& budget) {
    for (const std::string& word : words) {
      const std::u32string characters = characters_of(word);
      budget.spend(std::ssize(characters) * (1 + std::ssize(characters) / 16));
      words_.insert(characters);
      for (size_t size = 0; size < characters.size(); ++size)
        followers_[characters.substr(0, size)] += characters[size];
    }
  }

  bool is_word(const std::u32string& text) const { return words_.contains(text); }
  bool is_proper_prefix(const std::u32string& text) const { return followers_.contains(text); }

  // Each once.
  std::u32string followers(const std::u32string& prefix) const {
    const auto found = followers_.find(prefix);
    if (found == followers_.end()) return {};
    const std::set<char32_t> distinct(found->second.begin(), found->second.end());
    return {distinct.begin(), distinct.end()};
  }

 private:
  std::set<std::u32string> words_;
  std::map<std::u32string, std::u32string> followers_;
};

// The text so far, or nothing once no word starts with it.
using WordStart = std::optional<std::u32string>;

}  // namespace

bool CharAutomaton::accepts(std::u32string_view text, Budget& budget) const {
  std::set<int32_t> reached = {0};
  for (const char32_t character : text) {
    std::set<int32_t> next;
    for (const int32_t state : reached) {
      budget.spend(std::ssize(states[state].edges));
      for (const Edge& edge : states[state].edges) {
        if (edge.characters.contains(character)) next.insert(edge.to);
      }
    }
    reached = std::move(next);
  }
  return std::ranges::any_of(reached, [&](int32_t state) { return states[state].accepts; });
}

CharAutomaton any_text(const CharSet& characters) { return {{{.accepts = true, .edges = {{characters, 0}}}}}; }

CharAutomaton intersection(const CharAutomaton& first, const CharAutomaton& second, Budget& budget) {
  using Pair = std::pair<int32_t, int32_t>;
  return explore(Pair(0, 0), budget, [&](const Pair& pair, const auto& add_edge) {
    for (const CharAutomaton::Edge& ours : first.states[pair.first].edges) {
      for (const CharAutomaton::Edge& theirs : second.states[pair.second].edges) {
        budget.spend(std::ssize(ours.characters.ranges()) / 8 + std::ssize(theirs.characters.ranges()) / 8);
        add_edge(ours.characters & theirs.characters, Pair(ours.to, theirs.to));
      }
    }
    return first.states[pair.first].accepts && second.states[pair.second].accepts;
  });
}

CharAutomaton with_length(const CharAutomaton& texts, int64_t least, int64_t most, Budget& budget) {
  using Place = std::pair<int32_t, int64_t>;
  return explore(Place(0, 0), budget, [&](const Place& place, const auto& add_edge) {
    const auto [state, length] = place;
    const int64_t next = most == kUnbounded ? std::min(length + 1, least) : length + 1;
    for (const CharAutomaton::Edge& edge : texts.states[state].edges) {
      if (next <= most) add_edge(edge.characters, Place(edge.to, next));
    }
    return texts.states[state].accepts && length >= least;
  });
}

// A state is the longest end of the text that starts a word.
CharAutomaton texts_without(std::span<const std::string> words, Budget& budget) {
  const WordPrefixes prefixes(words, budget);
  return explore(std::u32string(), budget, [&](const std::u32string& held, const auto& add_edge) {
    std::u32string notable;
    for (size_t start = 0; start <= held.size(); ++start) notable += prefixes.followers(held.substr(start));
    for (const char32_t next : std::set(notable.begin(), notable.end())) {
      const std::u32string text = held + next;
      bool completes_word = false;
      size_t longest_start = text.size();
      for (size_t start = text.size(); start-- > 0;) {
        completes_word |= prefixes.is_word(text.substr(start));
        if (prefixes.is_proper_prefix(text.substr(start))) longest_start = start;
      }
      if (!completes_word) add_edge(CharSet::range(next, next), text.substr(longest_start));
    }
    add_edge(~CharSet::of(notable), std::u32string());
    return true;
  });
}

CharAutomaton texts_not_starting_with(std::span<const std::string> words, Budget& budget) {
  const WordPrefixes prefixes(words, budget);
  return explore(WordStart(U""), budget, [&](const WordStart& held, const auto& add_edge) {
    std::u32string notable;
    if (held) notable = prefixes.followers(*held);
    for (const char32_t next : notable) {
      if (!prefixes.is_word(*held + next)) add_edge(CharSet::range(next, next), WordStart(*held + next));
    }
    const std::u32string skipped = held == U"" ? U" \t\r\n" : U"";
    add_edge(CharSet::of(skipped), held);
    add_edge(~CharSet::of(notable + skipped), WordStart());
    return true;
  });
}

CharAutomaton texts_other_than(std::span<const std::string> words, Budget& budget) {
  const WordPrefixes prefixes(words, budget);
  return explore(WordStart(U""), budget, [&](const WordStart& held, const auto& add_edge) {
    std::u32string notable;
    if (held) notable = prefixes.followers(*held);
    for (const char32_t next : notable) add_edge(CharSet::range(next, next), WordStart(*held + next));
    add_edge(~CharSet::of(notable), WordStart());
    return !held || !prefixes.is_word(*held);
  });
}

}  // namespace nybble::grammar
