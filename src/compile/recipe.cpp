#include "compile/recipe.h"

#include <algorithm>

#include "base/error.h"

namespace nybble {
namespace {

// Layers up to this size are a small part of any model worth quantising, and have little redundancy to hide errors in.
constexpr int64_t kSmallLayer = 40'000;
constexpr int kOutputLayerBits = 6;

// The output layers get more bits only if each is under this fraction of all the layers' weights.
constexpr int64_t kOutputLayerShare = 4;

// Short groups also round the activations more finely, which matters most in the small layers near a model's input.
int64_t default_group(int bits, bool is_small) { return bits == 8 && !is_small ? 128 : 32; }

int64_t layer_size(const Graph& graph, const Node& node) {
  if (!std::holds_alternative<Conv>(node.op)) return 0;
  const auto& weights = graph.values[node.inputs[Conv::kWeights]].weights;
  return weights ? weights->format.shape.size() : 0;
}

}  // namespace

void check_quantization_options(const Options& options) {
  if (options.bits != 0 && std::ranges::find(kCodeWidths, options.bits) == kCodeWidths.end()) {
    fail("weights cannot have {} bits. Set --bits to 2, 3, 4, 5, 6 or 8.", options.bits);
  }
  if (options.group != 0 && options.group != Options::kPerChannel && options.group < kSmallestGroup) {
    fail("a group of {} weights is too small. Set --group to {} or more, or to {} for one group per output channel.",
         options.group, kSmallestGroup, Options::kPerChannel);
  }
}

std::vector<bool> find_output_layers(const Graph& graph) {
  int64_t total = 0;
  for (const Node& node : graph.nodes) total += layer_size(graph, node);
  std::vector<bool> feeds_layer(graph.values.size());
  std::vector<bool> is_output_layer(graph.nodes.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const int64_t size = layer_size(graph, node);
    const bool is_followed =
        std::ranges::any_of(node.outputs, [&](ValueId value) { return value != kAbsent && feeds_layer[value]; });
    is_output_layer[index] = size > 0 && !is_followed && size * kOutputLayerShare <= total;
    for (const ValueId input : node.inputs) {
      if (input != kAbsent && (size > 0 || is_followed)) feeds_layer[input] = true;
    }
  }
  return is_output_layer;
}

std::optional<Quantization> recipe_for(const WeightFormat& stored, bool is_output_layer, const Options& options) {
  if (options.bits == 0 || (stored.is_coded() && !options.requantize)) return std::nullopt;
  const bool few_channels = stored.shape.channels < kSmallestGroup;
  const bool is_small = stored.shape.size() <= kSmallLayer;
  int bits = options.bits;
  if (!options.uniform) {
    if (is_output_layer) bits = std::max(bits, kOutputLayerBits);
    if (few_channels || is_small) bits = 8;
    if (stored.is_coded()) bits = std::max(options.bits, std::min(bits, stored.bits));
  }
  int64_t group = options.group == 0 ? default_group(bits, is_small) : options.group;
  if (few_channels || options.group == Options::kPerChannel) group = kWholeRow;
  return Quantization{bits, group, options.symmetric};
}

}  // namespace nybble
