#include "grammar/grammar.h"

#include <algorithm>

namespace nybble::grammar {
namespace {

int32_t as_count(int64_t count) { return static_cast<int32_t>(std::min<int64_t>(count, Grammar::kAnyCount)); }

}  // namespace

Node Grammar::add_node() {
  budget_.spend(1);
  nodes_.emplace_back();
  return static_cast<Node>(nodes_.size() - 1);
}

void Grammar::add_edge(Node from, const Edge& edge) {
  budget_.spend(1);
  nodes_[from].push_back(edge);
}

Node Grammar::literal(Node from, std::string_view bytes) {
  for (const char byte : bytes) {
    const Node next = add_node();
    link_bytes(from, byte, byte, next);
    from = next;
  }
  return from;
}

Node Grammar::optional_literal(Node from, std::string_view bytes) {
  const Node end = literal(from, bytes);
  if (end != from) link(from, end);
  return end;
}

Node Grammar::call(Node from, Node rule) {
  const Node end = add_node();
  add_edge(from, {.kind = Edge::Kind::call, .to = end, .rule = rule});
  return end;
}

Node Grammar::turn(Node from, int64_t least, int64_t most) {
  const Node end = add_node();
  add_edge(from, {.kind = Edge::Kind::turn, .to = end, .least = as_count(least), .most = as_count(most)});
  return end;
}

Node Grammar::leave(Node from, int64_t least) {
  const Node end = add_node();
  add_edge(from, {.kind = Edge::Kind::leave, .to = end, .least = as_count(least)});
  return end;
}

// The first stands outside the loop, so that `finish` sees whether the rule can match at all.
Node Grammar::repeat(Node from, Node rule, int64_t least, int64_t most) {
  const Node end = add_node();
  if (least > most) return end;
  if (least <= 0) link(from, end);
  if (most == 0) return end;
  const Node loop = call(from, rule);
  link(call(turn(loop, least - 1, most - 1), rule), loop);
  link(leave(loop, least - 1), end);
  return end;
}

std::vector<bool> Grammar::nodes_that_can_end() const {
  // For each node, the edges that need it, as their target or as their rule.
  std::vector<std::vector<std::pair<Node, const Edge*>>> needed_by(nodes_.size());
  for (Node node = 0; node < size(); ++node) {
    for (const Edge& edge : nodes_[node]) {
      needed_by[edge.to].emplace_back(node, &edge);
      if (edge.kind == Edge::Kind::call) needed_by[edge.rule].emplace_back(node, &edge);
    }
  }
  std::vector<bool> can_end(nodes_.size());
  can_end[kEnd] = true;
  for (std::vector<Node> open = {kEnd}; !open.empty();) {
    const Node known = open.back();
    open.pop_back();
    for (const auto& [node, edge] : needed_by[known]) {
      if (can_end[node] || !can_end[edge->to] || !can_end[edge->rule]) continue;
      can_end[node] = true;
      open.push_back(node);
    }
  }
  return can_end;
}

bool Grammar::finish() {
  const std::vector<bool> can_end = nodes_that_can_end();
  std::array<bool, 257> starts_class = {};
  for (std::vector<Edge>& edges : nodes_) {
    std::erase_if(edges, [&](const Edge& edge) { return !can_end[edge.to] || !can_end[edge.rule]; });
    for (const Edge& edge : edges) {
      if (edge.kind == Edge::Kind::bytes) starts_class[edge.first] = starts_class[edge.last + 1] = true;
    }
  }
  for (size_t byte = 1; byte < byte_classes_.size(); ++byte)
    byte_classes_[byte] = byte_classes_[byte - 1] + (starts_class[byte] ? 1 : 0);
  return can_end[kRoot];
}

}  // namespace nybble::grammar
