#include "compile/compile.h"

#include "compile/layout.h"
#include "compile/lower.h"
#include "compile/recipe.h"
#include "compile/rules.h"
#include "reference/fold.h"

namespace nybble {
namespace {

void fold_constants(Graph& graph) {
  const auto fold = [&](ValueId value) {
    if (value != kAbsent && graph.values[value].is_foldable) reference::fold_constant(graph, value);
  };
  for (const Node& node : graph.nodes) {
    if (node.outputs.empty() || !graph.values[node.outputs[0]].is_foldable) {
      for (const ValueId input : node.inputs) fold(input);
    }
  }
  for (const Port& output : graph.outputs) fold(output.value);
  graph.remove_dead_nodes();
}

void rewrite(Graph& graph, bool optimize) {
  graph.remove_dead_nodes();
  if (optimize) {
    sink_transposes(graph);
    Rewriter::apply(graph, rules::kAll);
  } else {
    Rewriter::apply(graph, rules::kEssential);
  }
  fold_constants(graph);
  for (Node& node : graph.nodes) {
    for (Graph& branch : node.branches) rewrite(branch, optimize);
  }
}

}  // namespace

Program compile(Graph graph, const CompileSettings& settings) {
  check_quantization_options(settings.options);
  rewrite(graph, settings.optimize);
  return lower(std::move(graph), settings);
}

}  // namespace nybble
