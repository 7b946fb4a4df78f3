#include "grammar/regex.h"

#include <set>

#include "grammar/regex_syntax.h"

namespace nybble::grammar {
namespace {

// Thompson's construction. No move leads back into the state from which a part starts, so parts can share that.
class MoveGraph {
 public:
  explicit MoveGraph(Budget& budget) : budget_(budget) {}

  int32_t add(const RegexNode& node, int32_t from) {
    using Kind = RegexNode::Kind;
    if (node.kind == Kind::repeat) return add_repeat(node, from);
    if (node.kind == Kind::sequence) {
      for (const RegexNode& part : node.parts) from = add(part, from);
      return from;
    }
    if (node.kind == Kind::choice && node.parts.size() == 1) return add(node.parts.front(), from);
    const int32_t end = add_state();
    if (node.kind != Kind::choice) moves_[from].push_back({&node, end});
    for (const RegexNode& part : node.parts) link(add(part, from), end);
    return end;
  }

  CharAutomaton without_empty_moves(int32_t last) const {
    return explore(int32_t{0}, budget_, [&](int32_t state, const auto& add_edge) {
      bool accepts = false;
      // With each state, whether the way there has passed a $.
      std::set<std::pair<int32_t, bool>> seen = {{state, false}};
      for (std::vector open(seen.begin(), seen.end()); !open.empty();) {
        const auto [from, has_ended] = open.back();
        open.pop_back();
        accepts |= from == last;
        budget_.spend(1 + std::ssize(moves_[from]));
        for (const auto& [node, to] : moves_[from]) {
          const auto kind = node != nullptr ? node->kind : RegexNode::Kind::sequence;
          const std::pair next(to, has_ended || kind == RegexNode::Kind::text_end);
          if (kind == RegexNode::Kind::characters) {
            if (!has_ended) add_edge(node->characters, to);
          } else if ((kind != RegexNode::Kind::text_start || state == 0) && seen.insert(next).second) {
            open.push_back(next);
          }
        }
      }
      return accepts;
    });
  }

 private:
  struct Move {
    const RegexNode* node;  // Characters or an anchor; null for an empty move.
    int32_t to;
  };

  int32_t add_state() {
    budget_.spend(2);
    moves_.emplace_back();
    return static_cast<int32_t>(moves_.size() - 1);
  }

  void link(int32_t from, int32_t to) { moves_[from].push_back({nullptr, to}); }

  int32_t add_repeat(const RegexNode& repeat, int32_t from) {
    const RegexNode& part = repeat.parts.front();
    const bool loops = repeat.most == kUnbounded;
    const int32_t end = add_state();
    for (int64_t count = 0; count < (loops ? repeat.least : repeat.most); ++count) {
      budget_.spend(1);
      if (count >= repeat.least) link(from, end);
      from = add(part, from);
    }
    link(from, end);
    if (loops) link(add(part, end), end);
    if (!loops) return end;
    const int32_t after = add_state();
    link(end, after);
    return after;
  }

  Budget& budget_;
  std::vector<std::vector<Move>> moves_ = std::vector<std::vector<Move>>(1);
};

}  // namespace

CharAutomaton regex_automaton(std::string_view pattern, RegexScope scope, Budget& budget) {
  budget.spend(std::ssize(pattern));
  const RegexNode root = parse_regex(pattern);
  const RegexNode margin = parse_regex(scope == RegexScope::anywhere ? R"([\0-\u{10FFFF}]*)" : "");
  MoveGraph graph(budget);
  return graph.without_empty_moves(graph.add(margin, graph.add(root, graph.add(margin, 0))));
}

}  // namespace nybble::grammar
