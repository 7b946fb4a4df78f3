#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/decoder.h"

namespace nybble::generate {

// The KV cache of earlier texts, by their tokens. A node is one page of each kind, and its children are those that have
// followed it. It also has the snapshots of recurrent states that were taken among its tokens. Pages are shared with
// sequences, which copy one before they write to it. It keeps nothing of a sequence with an encoding. For one thread at
// a time.
class PrefixTree {
 public:
  // The layout must outlive it.
  explicit PrefixTree(const CacheLayout& layout) : layout_(layout) {}

  // Gives a sequence that has read nothing the longest prefix that is here. Its last token stays unread, for the
  // logits.
  void restore(runtime::Sequence& sequence);
  // Keeps the first `length` tokens, which the sequence must have read. Then it makes the tree fit in `most_bytes`, as
  // far as it can without losing this text: older ones go first, and then this one's windows that nothing else holds.
  void remember(const runtime::Sequence& sequence, int64_t length, int64_t most_bytes);

  // Drops the pages that were used longest ago, until at most `most_bytes` are left.
  void trim(int64_t most_bytes) { drop_oldest(most_bytes, 0); }
  int64_t bytes() const { return bytes_; }

 private:
  // Siblings are neighbours in this order, and none's tokens are a prefix of another's.
  struct Key {
    uint64_t parent;
    std::vector<int64_t> tokens;  // As Sequence::key_at gives them.

    bool operator<(const Key& other) const {
      return parent != other.parent ? parent < other.parent : tokens < other.tokens;
    }
  };

  struct Node {
    uint64_t id;
    PageSet pages;
    std::list<const Key*>::iterator age;
    std::vector<runtime::Snapshot> snapshots = {};  // After any of its tokens, in order.
  };

  using Nodes = std::map<Key, Node>;

  struct Match {
    Nodes::iterator node;
    int64_t length = 0;
  };

  // Keys are rotated differently past a model's RoPE switch, so each side of it has its own root.
  static uint64_t root_of(const runtime::Sequence& sequence) { return sequence.is_past_rope_switch() ? 1 : 0; }

  Match longest_match(const Key& key);
  void mark_used(std::span<const Nodes::iterator> path);
  void set_page(Node& node, size_t kind, std::shared_ptr<void> page);
  void erase(Nodes::iterator node);
  std::vector<runtime::Snapshot> take_snapshots(Node& node);
  void keep_snapshots(std::span<const Nodes::iterator> path, std::vector<runtime::Snapshot> snapshots);
  void drop_oldest(int64_t most_bytes, size_t spared_nodes);
  void drop_passed_windows(std::span<const Nodes::iterator> path, int64_t most_bytes);

  const CacheLayout& layout_;
  int64_t bytes_ = 0;
  Nodes nodes_;
  std::list<const Key*> by_age_;  // The latest first. A parent comes before its children, so the last is a leaf.
  uint64_t next_id_ = 2;
};

}  // namespace nybble::generate
