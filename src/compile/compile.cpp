#include "compile/compile.h"

#include <algorithm>

#include "compile/attention_fusion.h"
#include "compile/blends.h"
#include "compile/byte_codes.h"
#include "compile/corrections.h"
#include "compile/formulas.h"
#include "compile/grids.h"
#include "compile/inventory.h"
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

// Gives the bytes of the constants that this adds, which a saved model does not hold.
int64_t carry_codes(Graph& graph) {
  const int64_t stored_bytes = take_inventory(graph, {}).constant_bytes;
  carry_byte_codes(graph);
  return take_inventory(graph, {}).constant_bytes - stored_bytes;
}

bool has_layer_with(const Plan& plan, int bits) {
  const auto has_bits = [bits](const Step& step) { return step.weights && step.weights->bits == bits; };
  return std::ranges::any_of(plan.segments, [&](const Segment& segment) {
    return std::ranges::any_of(segment.steps, has_bits) ||
           std::ranges::any_of(segment.branches, [bits](const Plan& branch) { return has_layer_with(branch, bits); });
  });
}

}  // namespace

void rewrite(Graph& graph, bool optimize, const Abilities& abilities) {
  graph.remove_dead_nodes();
  if (optimize) {
    if (abilities.any_attention) fuse_attention(graph);
    sink_transposes(graph);
    Rewriter::apply(graph, rules::kAll);
  } else {
    Rewriter::apply(graph, rules::kEssential);
  }
  settle_grids(graph, abilities.grids);
  settle_blends(graph, abilities.blends);
  fold_constants(graph);
  apply_corrections(graph, saved_corrections);
  for (Node& node : graph.nodes) {
    for (Graph& branch : node.branches) rewrite(branch, optimize, abilities);
  }
}

Program compile(Graph graph, const CompileSettings& settings) {
  check_quantization_options(settings.options);
  rewrite(graph, settings.optimize, settings.backends.front()->abilities());
  if (settings.edit) settings.edit(graph);
  // Requantising would change the formats that decide which layers take codes.
  const bool carries_codes =
      settings.optimize && settings.backends.front()->abilities().grids && !settings.options.requantize;
  const int64_t derived_bytes = carries_codes ? carry_codes(graph) : 0;
  if (const Backend& first = *settings.backends.front(); settings.optimize && first.abilities().formulas)
    fuse_formulas(graph, first);
  Program program = lower(std::move(graph), settings);
  program.weight_bytes -= derived_bytes;
  if (const int bits = settings.options.bits; bits != 0 && !has_layer_with(program.plan, bits)) {
    program.notices.push_back(unused_bits_notice(bits));
  }
  return program;
}

}  // namespace nybble
