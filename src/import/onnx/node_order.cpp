#include "import/onnx/node_order.h"

#include <set>
#include <string_view>
#include <unordered_map>

#include "base/error.h"

namespace nybble::onnx {
namespace {

void list_names_read(const Node& node, std::vector<const std::string*>& names) {
  for (const std::string& name : node.inputs) names.push_back(&name);
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const Node& inner : attribute.graph->nodes) list_names_read(inner, names);
    for (const ValueInfo& output : attribute.graph->outputs) names.push_back(&output.name);
  }
}

}  // namespace

std::vector<const Node*> in_running_order(const Graph& graph) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& output : graph.nodes[index].outputs) {
      if (!output.empty()) producers.emplace(output, index);
    }
  }
  std::vector<int> missing(graph.nodes.size());
  std::vector<std::vector<size_t>> readers(graph.nodes.size());
  std::set<size_t> ready;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    std::vector<const std::string*> names;
    list_names_read(graph.nodes[index], names);
    for (size_t i = 0; i < names.size(); ++i) {
      const auto producer = producers.find(*names[i]);
      if (producer == producers.end()) continue;
      // A branch may use the name of its own node's output for a value inside it.
      if (producer->second == index && i >= graph.nodes[index].inputs.size()) continue;
      readers[producer->second].push_back(index);
      ++missing[index];
    }
    if (missing[index] == 0) ready.insert(index);
  }
  std::vector<const Node*> order;
  while (!ready.empty()) {
    const size_t index = ready.extract(ready.begin()).value();
    order.push_back(&graph.nodes[index]);
    for (const size_t reader : readers[index]) {
      if (--missing[reader] == 0) ready.insert(reader);
    }
  }
  if (order.size() != graph.nodes.size()) fail("its nodes form a cycle. Export the model again.");
  return order;
}

}  // namespace nybble::onnx
