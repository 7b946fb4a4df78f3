#include "import/onnx/survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

constexpr int kDeepestNesting = 64;
constexpr int64_t kMostNodesOfFunctions = 2'000'000;
constexpr size_t kMostNamesShown = 200;

struct KnownOpsets {
  std::string_view domain;
  int64_t oldest;
  int64_t newest;
};

// A newer opset may redefine any operator. Before raising a number, compare the importers with its schemas.
constexpr auto kKnownOpsets = std::to_array<KnownOpsets>({
    {"", 7, 28},
    {"ai.onnx.ml", 0, 5},
    {"ai.onnx.preview", 0, 1},
    {"com.microsoft", 0, 1},
});

class Surveyor {
 public:
  explicit Surveyor(const Model& model) : model_(model), functions_(model.functions.size()) {}

  const std::set<std::string>& unsupported() const { return unsupported_; }
  // Each domain and version that some operator belongs to.
  const std::set<std::pair<std::string, int64_t>>& used_opsets() const { return used_opsets_; }

  int64_t count_nodes(const Graph& graph, const Opsets& opsets, int depth) {
    if (depth > kDeepestNesting) {
      fail(
          "its functions call themselves, or with its subgraphs are nested more than {} deep. Export the model "
          "without functions.",
          kDeepestNesting);
    }
    int64_t count = std::ssize(graph.nodes);
    for (const Node& node : graph.nodes) {
      if (node.function >= 0) {
        count += count_call(node.function, depth);
      } else if (const std::string name = operator_name(node); !all_operators().contains(name)) {
        unsupported_.insert(printable(name));
      } else if (const auto opset = opsets.find(node.domain); opset != opsets.end()) {
        used_opsets_.insert(*opset);
      }
      count += count_subgraphs(node.attributes, opsets, depth);
    }
    return count;
  }

 private:
  struct Size {
    int64_t nodes = 0;
    int deepest_call = -1;  // A deeper one is followed again, to check its depth.
  };

  int64_t count_subgraphs(const std::vector<Attribute>& attributes, const Opsets& opsets, int depth) {
    int64_t count = 0;
    for (const Attribute& attribute : attributes)
      count += attribute.graph ? count_nodes(*attribute.graph, opsets, depth + 1) : 0;
    return count;
  }

  int64_t count_call(int32_t index, int depth) {
    Size& size = functions_[index];
    if (depth > size.deepest_call) {
      const LocalFunction& function = model_.functions[index];
      size = {count_nodes(function.body, function.opsets, depth + 1) +
                  count_subgraphs(function.defaults, function.opsets, depth + 1),
              depth};
      if (size.nodes > kMostNodesOfFunctions) {
        fail("its function '{}' comes to more than {} nodes, which is not supported. Export a smaller model.",
             printable(function.name), kMostNodesOfFunctions);
      }
    }
    return size.nodes;
  }

  const Model& model_;
  std::vector<Size> functions_;
  std::set<std::string> unsupported_;
  std::set<std::pair<std::string, int64_t>> used_opsets_;
};

void check_opset(const std::string& domain, int64_t version, Unknowns unknowns) {
  const auto known = std::ranges::find(kKnownOpsets, domain, &KnownOpsets::domain);
  NYBBLE_ASSERT(known != kKnownOpsets.end());
  const std::string opset = fmt::format("opset {}{}{}", version, domain.empty() ? "" : " of ", domain);
  if (version < known->oldest) {
    fail(
        "it uses {0}, and nybble reads {1} and later. Export it again, or upgrade it with "
        "onnx.version_converter.convert_version(model, {1}).",
        opset, known->oldest);
  }
  if (version > known->newest && unknowns == Unknowns::refused) {
    fail(
        "it uses {0}, and the newest that nybble knows is {1}. Export it for opset {1} or earlier, or try a newer "
        "nybble.",
        opset, known->newest);
  }
}

}  // namespace

std::string operator_name(const Node& node) {
  return node.domain.empty() ? node.op_type : node.domain + "::" + node.op_type;
}

int64_t survey(const Model& model, Unknowns unknowns) {
  Surveyor surveyor(model);
  const int64_t count = surveyor.count_nodes(model.graph, model.opsets, 0);
  if (std::vector names(surveyor.unsupported().begin(), surveyor.unsupported().end()); !names.empty()) {
    names.resize(std::min(names.size(), kMostNamesShown));
    fail(
        "it uses {} that nybble does not support: {}. Export the model without {}; docs/onnx.md lists the supported "
        "ones.",
        names.size() == 1 ? "an operator" : "operators", fmt::join(names, ", "), names.size() == 1 ? "it" : "them");
  }
  if (!model.functions.empty() && count - std::ssize(model.graph.nodes) > kMostNodesOfFunctions)
    fail("its functions come to more than {} nodes, which is not supported. Export a smaller model.",
         kMostNodesOfFunctions);
  for (const auto& [domain, version] : surveyor.used_opsets()) check_opset(domain, version, unknowns);
  if (model.graph.outputs.empty()) fail("its graph has no outputs. Export the model again.");
  return count;
}

}  // namespace nybble::onnx
