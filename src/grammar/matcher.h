#pragma once

#include <compare>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/grammar.h"

namespace nybble::grammar {

// Reads bytes by a finished grammar, as a deterministic automaton whose states are made when they are first reached.
// A state stands for every parse of the text so far. Parses that enter a rule at the same place share it, so
// alternatives that nest cannot multiply. For one thread at a time.
class Matcher {
 public:
  using State = int32_t;
  static constexpr State kDead = 0;  // From any other state, the text can be completed.

  explicit Matcher(std::shared_ptr<const Grammar> grammar);

  State start();
  State next(State state, uint8_t byte) {
    const size_t slot = state * class_count_ + byte_classes_[byte];
    return transitions_[slot] != kUnknown ? transitions_[slot] : add_transition(state, byte, slot);
  }
  State next(State state, std::string_view bytes);

  // Bytes of one class lead to the same state.
  uint8_t class_of(uint8_t byte) const { return byte_classes_[byte]; }

  bool accepts(State state) const { return state != kDead && states_[state]->back().node == Grammar::kEnd; }
  bool can_go_on(State state) const { return state != kDead && states_[state]->front().node != Grammar::kEnd; }
  // What every completion of the text starts with, up to `most` bytes.
  std::string fixed_bytes(State state, size_t most);

  bool is_large() const;
  // Forgets every other state, and gives this one's new number.
  State keep_only(State state);

 private:
  static constexpr State kUnknown = -1;

  struct Item {
    Node node;
    int32_t callers;  // The number of the set of items to which its rule returns.
    int32_t turns;

    auto operator<=>(const Item&) const = default;
  };
  // From the highest node down, so that kEnd comes last.
  using Items = std::vector<Item>;

  State add_transition(State state, uint8_t byte, size_t slot);
  State state_after(Items open);
  State state_of(Items items);
  int32_t number_of_callers(Items callers);
  void count_bytes(size_t bytes);

  std::shared_ptr<const Grammar> grammar_;
  std::array<uint8_t, 256> byte_classes_;
  size_t class_count_;
  std::map<Items, State> state_numbers_;
  std::vector<const Items*> states_;
  std::vector<State> transitions_;
  std::map<Items, int32_t> caller_numbers_;
  std::vector<const Items*> callers_;
  size_t state_bytes_ = 0;
  size_t caller_bytes_ = 0;
};

// Whether the grammar has exactly this text.
bool matches(std::shared_ptr<const Grammar> grammar, std::string_view text);

}  // namespace nybble::grammar
