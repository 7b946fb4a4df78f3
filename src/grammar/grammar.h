#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "grammar/budget.h"

namespace nybble::grammar {

using Node = int32_t;

// A language of bytes, as a graph in which an edge may call a rule. A rule is the node where it starts, and it returns
// on reaching kEnd. The whole text is the rule kRoot, and no other may match the empty text or call itself first.
//
// The builders that take `from` give the new node at which their part ends.
class Grammar {
 public:
  static constexpr Node kEnd = 0;
  static constexpr Node kRoot = 1;

  struct Edge {
    // A loop whose turns are counted takes a `turn` edge for each, and is left by a `leave` edge. Such loops nest only
    // through calls.
    enum class Kind : uint8_t { bytes, empty, call, turn, leave };

    Kind kind;
    uint8_t first = 0;
    uint8_t last = 0;
    Node to = kEnd;
    Node rule = kEnd;
    int32_t least = 0;
    int32_t most = 0;
  };
  static constexpr int32_t kAnyCount = INT32_MAX;

  Node add_node();
  void add_edge(Node from, const Edge& edge);
  void link(Node from, Node to) { add_edge(from, {.kind = Edge::Kind::empty, .to = to}); }
  void link_bytes(Node from, uint8_t first, uint8_t last, Node to) {
    add_edge(from, {Edge::Kind::bytes, first, last, to});
  }

  Node literal(Node from, std::string_view bytes);
  Node optional_literal(Node from, std::string_view bytes);
  Node call(Node from, Node rule);
  // From `least` to `most` of the rule.
  Node repeat(Node from, Node rule, int64_t least, int64_t most);
  Node turn(Node from, int64_t least, int64_t most);
  Node leave(Node from, int64_t least);

  // Removes every edge after which the text could not be completed. Gives whether any text is left.
  bool finish();

  Budget& budget() { return budget_; }
  const std::vector<Edge>& edges(Node node) const { return nodes_[node]; }
  int64_t size() const { return std::ssize(nodes_); }
  // No edge tells the bytes of one class apart.
  const std::array<uint8_t, 256>& byte_classes() const { return byte_classes_; }

 private:
  std::vector<bool> nodes_that_can_end() const;

  Budget budget_;
  std::vector<std::vector<Edge>> nodes_ = std::vector<std::vector<Edge>>(2);
  std::array<uint8_t, 256> byte_classes_ = {};
};

}  // namespace nybble::grammar
