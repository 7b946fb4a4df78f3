#include "grammar/matcher.h"

#include <algorithm>
#include <functional>
#include <set>

namespace nybble::grammar {
namespace {

constexpr size_t kUsualBytes = size_t{8} << 20;
constexpr size_t kMostBytes = size_t{48} << 20;
constexpr size_t kEntryBytes = 96;

}  // namespace

Matcher::Matcher(std::shared_ptr<const Grammar> grammar)
    : grammar_(std::move(grammar)), byte_classes_(grammar_->byte_classes()), class_count_(byte_classes_.back() + 1) {
  number_of_callers({});
  state_of({});
}

Matcher::State Matcher::start() { return state_after({{Grammar::kRoot, 0, 0}}); }

Matcher::State Matcher::next(State state, std::string_view bytes) {
  for (const char byte : bytes) state = next(state, static_cast<uint8_t>(byte));
  return state;
}

Matcher::State Matcher::add_transition(State state, uint8_t byte, size_t slot) {
  Items moved;
  for (const Item& item : *states_[state]) {
    for (const Grammar::Edge& edge : grammar_->edges(item.node)) {
      if (edge.kind == Grammar::Edge::Kind::bytes && edge.first <= byte && byte <= edge.last)
        moved.push_back({edge.to, item.callers, item.turns});
    }
  }
  const State target = moved.empty() ? kDead : state_after(std::move(moved));
  return transitions_[slot] = target;
}

// Follows every edge that reads nothing. Calls wait until the rest is done, so that each rule is entered once.
Matcher::State Matcher::state_after(Items open) {
  using Kind = Grammar::Edge::Kind;
  std::set<Item> seen;
  Items readers;
  while (!open.empty()) {
    std::map<Node, Items> calls;
    while (!open.empty()) {
      const Item item = open.back();
      open.pop_back();
      if (!seen.insert(item).second) continue;
      if (item.node == Grammar::kEnd)
        open.insert(open.end(), callers_[item.callers]->begin(), callers_[item.callers]->end());
      bool is_kept = item.node == Grammar::kEnd && item.callers == 0;
      for (const Grammar::Edge& edge : grammar_->edges(item.node)) {
        const Item there = {edge.to, item.callers, item.turns};
        is_kept |= edge.kind == Kind::bytes;
        if (edge.kind == Kind::empty) open.push_back(there);
        if (edge.kind == Kind::call) calls[edge.rule].push_back(there);
        if (edge.kind == Kind::leave && item.turns >= edge.least) open.push_back({edge.to, item.callers, 0});
        if (edge.kind == Kind::turn && item.turns < edge.most) {
          const bool is_past_counting = edge.most == Grammar::kAnyCount && item.turns >= edge.least;
          open.push_back({edge.to, item.callers, item.turns + (is_past_counting ? 0 : 1)});
        }
      }
      if (is_kept) readers.push_back(item);
    }
    for (auto& [rule, callers] : calls) open.push_back({rule, number_of_callers(std::move(callers)), 0});
  }
  std::ranges::sort(readers, std::greater());
  return state_of(std::move(readers));
}

void Matcher::count_bytes(size_t bytes) {
  state_bytes_ += bytes;
  if (state_bytes_ + caller_bytes_ > kMostBytes)
    fail("the schema or pattern is too ambiguous to follow. Give fewer alternatives that overlap.");
}

Matcher::State Matcher::state_of(Items items) {
  const auto [entry, is_new] = state_numbers_.try_emplace(std::move(items), static_cast<State>(states_.size()));
  if (!is_new) return entry->second;
  states_.push_back(&entry->first);
  transitions_.resize(transitions_.size() + class_count_, kUnknown);
  count_bytes(kEntryBytes + entry->first.size() * sizeof(Item) + class_count_ * sizeof(State));
  return entry->second;
}

int32_t Matcher::number_of_callers(Items callers) {
  std::ranges::sort(callers, std::greater());
  callers.erase(std::unique(callers.begin(), callers.end()), callers.end());
  const auto [entry, is_new] = caller_numbers_.try_emplace(std::move(callers), static_cast<int32_t>(callers_.size()));
  if (is_new) {
    callers_.push_back(&entry->first);
    caller_bytes_ += kEntryBytes + entry->first.size() * sizeof(Item);
  }
  return entry->second;
}

std::string Matcher::fixed_bytes(State state, size_t most) {
  std::string fixed;
  while (fixed.size() < most && !accepts(state)) {
    uint8_t first = 0xFF;
    uint8_t last = 0;
    for (const Item& item : *states_[state]) {
      for (const Grammar::Edge& edge : grammar_->edges(item.node)) {
        if (edge.kind != Grammar::Edge::Kind::bytes) continue;
        first = std::min(first, edge.first);
        last = std::max(last, edge.last);
      }
    }
    if (first != last) break;
    fixed += static_cast<char>(first);
    state = next(state, first);
  }
  return fixed;
}

bool Matcher::is_large() const { return state_bytes_ > kUsualBytes; }

Matcher::State Matcher::keep_only(State state) {
  Items kept = *states_[state];
  state_numbers_.clear();
  states_.clear();
  transitions_.clear();
  state_bytes_ = 0;
  state_of({});
  return state_of(std::move(kept));
}

bool matches(std::shared_ptr<const Grammar> grammar, std::string_view text) {
  Matcher matcher(std::move(grammar));
  Matcher::State state = matcher.start();
  for (const char byte : text) {
    state = matcher.next(matcher.is_large() ? matcher.keep_only(state) : state, static_cast<uint8_t>(byte));
  }
  return matcher.accepts(state);
}

}  // namespace nybble::grammar
