#include "generate/prefix_tree.h"

#include <algorithm>
#include <ranges>

namespace nybble::generate {
namespace {

std::vector<int32_t> page_of(const runtime::Sequence& sequence, int64_t first, int64_t length) {
  const auto tokens = sequence.tokens().begin();
  return {tokens + first, tokens + std::min(first + kPagePositions, length)};
}

}  // namespace

PrefixTree::Match PrefixTree::longest_match(const Key& key) {
  const auto match = [&](Nodes::iterator node) -> Match {
    if (node == nodes_.end() || node->first.parent != key.parent) return {};
    return {node, std::ranges::mismatch(key.tokens, node->first.tokens).in1 - key.tokens.begin()};
  };
  const auto after = nodes_.lower_bound(key);
  if (after == nodes_.begin()) return match(after);
  return std::ranges::max(match(std::prev(after)), match(after), {}, &Match::length);
}

void PrefixTree::restore(runtime::Sequence& sequence) {
  std::vector<Nodes::iterator> path;
  uint64_t parent = root_of(sequence);
  const int64_t length = sequence.length() - 1;
  for (int64_t first = 0; first < length && sequence.cached() == first; first += kPagePositions) {
    const Match match = longest_match({parent, page_of(sequence, first, length)});
    if (match.length == 0) break;
    sequence.adopt_page(match.node->second.page, match.length);
    path.push_back(match.node);
    parent = match.node->second.id;
  }
  mark_used(path);
}

void PrefixTree::remember(const runtime::Sequence& sequence, int64_t length) {
  std::vector<Nodes::iterator> path;
  uint64_t parent = root_of(sequence);
  for (int64_t first = 0; first < length; first += kPagePositions) {
    Key key = {parent, page_of(sequence, first, length)};
    auto [node, shared] = longest_match(key);
    if (shared < std::ssize(key.tokens)) {
      if (shared > 0 && shared == std::ssize(node->first.tokens)) erase(node);
      node = nodes_.emplace(std::move(key), Node{next_id_++, sequence.pages()[first / kPagePositions], {}}).first;
      node->second.age = by_age_.insert(by_age_.end(), &node->first);
    }
    path.push_back(node);
    parent = node->second.id;
  }
  mark_used(path);
}

void PrefixTree::mark_used(std::span<const Nodes::iterator> path) {
  for (const auto& node : path | std::views::reverse) by_age_.splice(by_age_.begin(), by_age_, node->second.age);
}

void PrefixTree::erase(Nodes::iterator node) {
  by_age_.erase(node->second.age);
  nodes_.erase(node);
}

void PrefixTree::trim(int64_t pages) {
  while (this->pages() > std::max<int64_t>(pages, 0)) erase(nodes_.find(*by_age_.back()));
}

}  // namespace nybble::generate
