// A least cut between the host and the device. Each value is an edge that is cut once if its users are on both sides.
#include "compile/fewest_transfers.h"

#include <algorithm>
#include <map>

#include "compile/device_schedule.h"

namespace nybble {
namespace {

// A transfer's wait takes about as long as moving this much.
constexpr int64_t kBytesPerTransfer = 256 << 10;

class FlowNetwork {
 public:
  static constexpr size_t kSource = 0;
  static constexpr size_t kSink = 1;
  static constexpr int64_t kUncuttable = INT64_MAX / 4;

  size_t add_node() {
    edges_from_.emplace_back();
    return edges_from_.size() - 1;
  }

  // Edge i ^ 1 is the reverse of edge i.
  void add_edge(size_t from, size_t to, int64_t capacity) {
    edges_from_[from].push_back(edges_.size());
    edges_.push_back({to, capacity});
    edges_from_[to].push_back(edges_.size());
    edges_.push_back({from, 0});
  }

  // The nodes on the source's side of the least cut that is nearest to it.
  std::vector<bool> source_side() {
    while (true) {
      std::vector<size_t> entry(edges_from_.size());
      std::vector<bool> is_reached = search(entry);
      if (!is_reached[kSink]) return is_reached;
      int64_t flow = kUncuttable;
      for (size_t node = kSink; node != kSource; node = edges_[entry[node] ^ 1].to)
        flow = std::min(flow, edges_[entry[node]].capacity);
      for (size_t node = kSink; node != kSource; node = edges_[entry[node] ^ 1].to) {
        edges_[entry[node]].capacity -= flow;
        edges_[entry[node] ^ 1].capacity += flow;
      }
    }
  }

 private:
  struct Edge {
    size_t to;
    int64_t capacity;
  };

  // Breadth first. `entry` gets the edge by which each node was reached.
  std::vector<bool> search(std::span<size_t> entry) const {
    std::vector<bool> is_reached(edges_from_.size());
    is_reached[kSource] = true;
    std::vector<size_t> queue = {kSource};
    for (size_t next = 0; next < queue.size() && !is_reached[kSink]; ++next) {
      for (const size_t index : edges_from_[queue[next]]) {
        const Edge& edge = edges_[index];
        if (edge.capacity == 0 || is_reached[edge.to]) continue;
        is_reached[edge.to] = true;
        entry[edge.to] = index;
        queue.push_back(edge.to);
      }
    }
    return is_reached;
  }

  std::vector<Edge> edges_;
  std::vector<std::vector<size_t>> edges_from_ = {{}, {}};
};

// The nodes of the steps that write or read one value.
struct ValueUsers {
  int64_t bytes = 0;
  std::vector<size_t> nodes;
};

void add_value(FlowNetwork& network, const ValueUsers& value) {
  const auto is_first = [&](size_t node) { return node == value.nodes.front(); };
  const auto is_free = [](size_t node) { return node > FlowNetwork::kSink; };
  if (std::ranges::all_of(value.nodes, is_first) || std::ranges::none_of(value.nodes, is_free)) return;
  const size_t in = network.add_node();
  const size_t out = network.add_node();
  network.add_edge(in, out, kBytesPerTransfer + value.bytes);
  for (const size_t node : value.nodes) {
    network.add_edge(node, in, FlowNetwork::kUncuttable);
    network.add_edge(out, node, FlowNetwork::kUncuttable);
  }
}

}  // namespace

void choose_sides(const Plan& plan, size_t segment, std::span<const BoundStep> steps, std::span<Side> sides) {
  FlowNetwork network;
  std::vector<size_t> nodes;
  std::map<BufferId, ValueUsers> values;
  for (size_t index = 0; index < steps.size(); ++index) {
    const size_t fixed = sides[index] == Side::host ? FlowNetwork::kSource : FlowNetwork::kSink;
    const size_t node = nodes.emplace_back(sides[index] == Side::either ? network.add_node() : fixed);
    const Step& step = *steps[index].step;
    const Problem& problem = steps[index].problem;
    for (size_t i = 0; i < step.reads.size(); ++i) {
      const BufferId buffer = step.reads[i].buffer;
      if (buffer == kAbsent || plan.buffers[buffer].space == Space::weights) continue;
      const ValueUsers from_host = {problem.inputs[i].size * problem.inputs[i].element_bytes(), {FlowNetwork::kSource}};
      values.try_emplace(buffer, from_host).first->second.nodes.push_back(node);
    }
    for (size_t i = 0; i < step.writes.size(); ++i) {
      if (step.writes[i].buffer == kAbsent) continue;
      ValueUsers& value = values[step.writes[i].buffer];
      add_value(network, value);  // The one that it overwrites.
      value = {problem.outputs[i].size * problem.outputs[i].element_bytes(), {node}};
    }
  }
  for (auto& [buffer, value] : values) {
    if (outlives_steps(plan, segment, buffer)) value.nodes.push_back(FlowNetwork::kSource);
    add_value(network, value);
  }
  const std::vector<bool> is_on_host = network.source_side();
  for (size_t index = 0; index < steps.size(); ++index)
    sides[index] = is_on_host[nodes[index]] ? Side::host : Side::device;
}

}  // namespace nybble
