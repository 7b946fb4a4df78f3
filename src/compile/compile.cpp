#include "compile/compile.h"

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

// The rewrites that a saved model and calibration know nothing of. Gives what `carry_codes` does.
int64_t fit_to_backend(Graph& graph, const CompileSettings& settings) {
  const Backend& first = *settings.backends.front();
  // Requantising would change the formats that decide which layers take codes.
  int64_t added_bytes = first.abilities().grids && !settings.options.requantize ? carry_codes(graph) : 0;
  if (first.abilities().formulas) fuse_formulas(graph, first);
  for (NamedGraph& companion : graph.companions) added_bytes += fit_to_backend(companion.graph, settings);
  return added_bytes;
}

bool has_layer_with(const Program& program, int bits) {
  bool has_one = false;
  for_each_step(program,
                [&](const Plan&, const Step& step) { has_one |= step.weights && step.weights->code.bits == bits; });
  return has_one;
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
  for (NamedGraph& companion : graph.companions) rewrite(companion.graph, optimize, abilities);
}

Program compile(Graph graph, const CompileSettings& settings) {
  check_quantization_options(settings.options);
  rewrite(graph, settings.optimize, settings.backends.front()->abilities());
  if (settings.edit) settings.edit(graph);
  const int64_t derived_bytes = settings.optimize ? fit_to_backend(graph, settings) : 0;
  Program program = lower(std::move(graph), settings);
  program.weight_bytes -= derived_bytes;
  if (const int bits = settings.options.bits; bits != 0 && !has_layer_with(program, bits)) {
    program.notices.push_back(unused_bits_notice(bits));
  }
  return program;
}

}  // namespace nybble
