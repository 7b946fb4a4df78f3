#include "generate/prefix_tree.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace nybble::generate {
namespace {

std::vector<int64_t> page_of(const runtime::Sequence& sequence, int64_t first, int64_t length) {
  std::vector<int64_t> keys(std::min(kPagePositions, length - first));
  for (int64_t& key : keys) key = sequence.key_at(first++);
  return keys;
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
  if (sequence.has_encoding()) return;
  std::vector<Nodes::iterator> path;
  std::vector<PageSet> pages;
  std::vector<runtime::Snapshot> snapshots;
  uint64_t parent = root_of(sequence);
  int64_t shared = 0;
  for (int64_t first = 0; first < sequence.length() - 1 && shared == first; first += kPagePositions) {
    const Match match = longest_match({parent, page_of(sequence, first, sequence.length() - 1)});
    if (match.length == 0) break;
    shared += match.length;
    path.push_back(match.node);
    pages.push_back(match.node->second.pages);
    std::ranges::copy(match.node->second.snapshots, std::back_inserter(snapshots));
    parent = match.node->second.id;
  }
  sequence.adopt(pages, std::move(snapshots), shared);
  // Where two texts have parted, a third is likely to.
  sequence.mark(shared);
  mark_used(path);
}

void PrefixTree::remember(const runtime::Sequence& sequence, int64_t length, int64_t most_bytes) {
  if (sequence.has_encoding()) return;
  std::vector<Nodes::iterator> path;
  std::vector<runtime::Snapshot> snapshots = sequence.snapshots();
  std::erase_if(snapshots, [&](const runtime::Snapshot& snapshot) { return snapshot.position > length; });
  uint64_t parent = root_of(sequence);
  for (int64_t first = 0; first < length; first += kPagePositions) {
    Key key = {parent, page_of(sequence, first, length)};
    const int64_t count = std::ssize(key.tokens);
    const PageSet& pages = sequence.pages()[first / kPagePositions];
    auto [node, shared] = longest_match(key);
    if (shared < count) {
      if (shared > 0 && shared == std::ssize(node->first.tokens)) {
        std::ranges::move(take_snapshots(node->second), std::back_inserter(snapshots));
        erase(node);
      }
      // Whatever may fail to allocate comes before either list changes.
      std::list<const Key*> age(1);
      node = nodes_.emplace(std::move(key), Node{next_id_++, PageSet(pages.size()), age.begin()}).first;
      age.front() = &node->first;
      by_age_.splice(by_age_.end(), age);
    }
    for (size_t kind = 0; kind < pages.size(); ++kind) {
      if (!node->second.pages[kind] && count == std::ssize(node->first.tokens))
        set_page(node->second, kind, pages[kind]);
    }
    path.push_back(node);
    parent = node->second.id;
  }
  keep_snapshots(path, std::move(snapshots));
  mark_used(path);
  drop_oldest(most_bytes, path.size());
  drop_passed_windows(path, most_bytes);
}

void PrefixTree::mark_used(std::span<const Nodes::iterator> path) {
  for (const auto& node : path | std::views::reverse) by_age_.splice(by_age_.begin(), by_age_, node->second.age);
}

void PrefixTree::set_page(Node& node, size_t kind, std::shared_ptr<void> page) {
  bytes_ += ((page ? 1 : 0) - (node.pages[kind] ? 1 : 0)) * layout_.kinds[kind].page_bytes();
  node.pages[kind] = std::move(page);
}

std::vector<runtime::Snapshot> PrefixTree::take_snapshots(Node& node) {
  bytes_ -= std::ssize(node.snapshots) * layout_.state_bytes();
  return std::exchange(node.snapshots, {});
}

// One text keeps no more of them than a sequence does, with its present state.
void PrefixTree::keep_snapshots(std::span<const Nodes::iterator> path, std::vector<runtime::Snapshot> snapshots) {
  for (const auto& node : path) std::ranges::move(take_snapshots(node->second), std::back_inserter(snapshots));
  std::ranges::sort(snapshots, {},
                    [](const runtime::Snapshot& one) { return std::pair(one.position, !one.is_marked); });
  snapshots.erase(std::ranges::unique(snapshots, {}, &runtime::Snapshot::position).begin(), snapshots.end());
  runtime::thin_out(snapshots, layout_.snapshots + 1);
  for (runtime::Snapshot& snapshot : snapshots) {
    path[(snapshot.position - 1) / kPagePositions]->second.snapshots.push_back(std::move(snapshot));
    bytes_ += layout_.state_bytes();
  }
}

void PrefixTree::erase(Nodes::iterator node) {
  take_snapshots(node->second);
  for (size_t kind = 0; kind < layout_.kinds.size(); ++kind) set_page(node->second, kind, nullptr);
  by_age_.erase(node->second.age);
  nodes_.erase(node);
}

void PrefixTree::drop_oldest(int64_t most_bytes, size_t spared_nodes) {
  while (bytes_ > most_bytes && nodes_.size() > spared_nodes) erase(nodes_.find(*by_age_.back()));
}

void PrefixTree::drop_passed_windows(std::span<const Nodes::iterator> path, int64_t most_bytes) {
  for (size_t page = 0; page < path.size() && bytes_ > most_bytes; ++page) {
    Node& node = path[page]->second;
    for (size_t kind = 0; kind < layout_.kinds.size(); ++kind) {
      const KvLayout& layout = layout_.kinds[kind];
      const bool is_passed = std::cmp_less(page, layout.first_page_seen((std::ssize(path) - 1) * kPagePositions));
      if (is_passed && node.pages[kind].use_count() == 1) set_page(node, kind, nullptr);
    }
  }
}

}  // namespace nybble::generate
