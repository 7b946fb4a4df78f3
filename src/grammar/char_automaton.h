// Regular languages of characters, in a form that can be intersected.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "grammar/budget.h"
#include "grammar/char_set.h"

namespace nybble::grammar {

// It need not be deterministic, but has no empty moves. It starts in state 0.
struct CharAutomaton {
  struct Edge {
    CharSet characters;
    int32_t to;
  };
  struct State {
    bool accepts = false;
    std::vector<Edge> edges = {};
  };

  bool accepts(std::u32string_view text, Budget& budget) const;

  std::vector<State> states;
};

// Builds an automaton whose states are the keys that can be reached from `start`. `visit(key, add_edge)` calls
// `add_edge(characters, next_key)` for each way on, and gives whether the key accepts.
template <class Key, class Visit>
CharAutomaton explore(const Key& start, Budget& budget, const Visit& visit) {
  std::map<Key, int32_t> numbers = {{start, 0}};
  std::vector<const Key*> keys = {&numbers.begin()->first};
  CharAutomaton automaton;
  while (automaton.states.size() < keys.size()) {
    CharAutomaton::State state;
    state.accepts = visit(*keys[automaton.states.size()], [&](CharSet characters, const Key& next) {
      budget.spend(2 + std::ssize(characters.ranges()));
      if (characters.empty()) return;
      const auto [entry, is_new] = numbers.try_emplace(next, static_cast<int32_t>(keys.size()));
      if (is_new) keys.push_back(&entry->first);
      if (!state.edges.empty() && state.edges.back().to == entry->second) {
        state.edges.back().characters = state.edges.back().characters | characters;
      } else {
        state.edges.push_back({std::move(characters), entry->second});
      }
    });
    automaton.states.push_back(std::move(state));
  }
  return automaton;
}

CharAutomaton any_text(const CharSet& characters = CharSet::any());
CharAutomaton intersection(const CharAutomaton& first, const CharAutomaton& second, Budget& budget);

constexpr int64_t kUnbounded = INT64_MAX;
CharAutomaton with_length(const CharAutomaton& texts, int64_t least, int64_t most, Budget& budget);

// The texts that hold none of the words; that do not start with one, after any white space; and that are none of them.
CharAutomaton texts_without(std::span<const std::string> words, Budget& budget);
CharAutomaton texts_not_starting_with(std::span<const std::string> words, Budget& budget);
CharAutomaton texts_other_than(std::span<const std::string> words, Budget& budget);

}  // namespace nybble::grammar
