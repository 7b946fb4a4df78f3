#include "compile/recipe.h"

#include <algorithm>

#include "base/error.h"
#include "quant/fixed_transform.h"
#include "quant/two_levels.h"

namespace nybble {
namespace {

// Layers up to this size are a small part of any model worth quantising, and have little redundancy to hide errors in.
constexpr int64_t kSmallLayer = 40'000;
constexpr int kSensitiveBits = 6;

// The output layers get more bits only if each is under this fraction of all the layers' weights.
constexpr int64_t kOutputLayerShare = 4;
// Likewise a table that is only looked up. One of positions is small, and its errors reach every token.
constexpr int64_t kTableShare = 32;

// For a language model whose rows do not suit two levels. It takes as few bytes.
constexpr int64_t kWeightedGroup = 64;

// Short groups also round the activations more finely, which matters most in the small layers near a model's input.
int64_t default_group(int bits, bool is_small) { return bits == 8 && !is_small ? 128 : 32; }

int64_t layer_size(const Graph& graph, const Node& node) {
  const Weights* weights = graph.weights_of(node);
  return weights != nullptr ? weights->format.shape.size() : 0;
}

// The layers that no other layer follows.
std::vector<bool> find_output_layers(const Graph& graph) {
  std::vector<bool> feeds_layer(graph.values.size());
  std::vector<bool> is_output_layer(graph.nodes.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const bool is_layer = layer_size(graph, node) > 0;
    const bool is_followed =
        std::ranges::any_of(node.outputs, [&](ValueId value) { return value != kAbsent && feeds_layer[value]; });
    is_output_layer[index] = is_layer && !is_followed;
    for (const ValueId input : node.inputs) {
      if (input != kAbsent && (is_layer || is_followed)) feeds_layer[input] = true;
    }
  }
  return is_output_layer;
}

// A tied embedding, or a table or an output layer that is a small part of the model. No later layer averages an output
// layer's errors away.
std::set<MatrixKey> find_sensitive_matrices(const Graph& graph) {
  int64_t total = 0;
  std::set<MatrixKey> tables;
  for (const Node& node : graph.nodes) {
    total += layer_size(graph, node);
    if (std::holds_alternative<Lookup>(node.op) && layer_size(graph, node) > 0)
      tables.insert(matrix_key(*graph.weights_of(node)));
  }
  const std::vector<bool> is_output_layer = find_output_layers(graph);
  std::set<MatrixKey> sensitive;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (const Graph& branch : node.branches) sensitive.merge(find_sensitive_matrices(branch));
    const int64_t size = layer_size(graph, node);
    if (size == 0) continue;
    const MatrixKey key = matrix_key(*graph.weights_of(node));
    const bool is_table = tables.contains(key);
    const bool is_tied = is_table && is_output_layer[index] && !std::holds_alternative<Lookup>(node.op);
    if (is_tied || (is_output_layer[index] && size * kOutputLayerShare <= total) ||
        (is_table && size * kTableShare <= total)) {
      sensitive.insert(key);
    }
  }
  for (const NamedGraph& companion : graph.companions) sensitive.merge(find_sensitive_matrices(companion.graph));
  return sensitive;
}

// Each matrix of a convolution over images, and whether the convolution has one group.
std::map<MatrixKey, bool> find_image_filters(const Graph& graph) {
  std::map<MatrixKey, bool> filters;
  for (const Node& node : graph.nodes) {
    for (const Graph& branch : node.branches) filters.merge(find_image_filters(branch));
    const auto* conv = std::get_if<Conv>(&node.op);
    if (conv != nullptr && conv->window.rank() == 2 && layer_size(graph, node) > 0)
      filters.emplace(matrix_key(*graph.weights_of(node)), conv->groups == 1);
  }
  for (const NamedGraph& companion : graph.companions) filters.merge(find_image_filters(companion.graph));
  return filters;
}

void add_unread_inputs(const SourceTensor& tensor, std::set<SourceTensor*>& unread) {
  for (const std::shared_ptr<SourceTensor>& input : tensor.inputs) {
    if (!input->is_read && unread.insert(input.get()).second) add_unread_inputs(*input, unread);
  }
}

// Computing a matrix marks its inputs as read, and a saved model would then hold them too.
bool peek_is_fixed_transform(const Weights& weights) {
  if (!weights.origin) return is_fixed_transform(weights);
  std::set<SourceTensor*> unread;
  add_unread_inputs(*weights.origin->tensor, unread);
  const bool is_fixed = is_fixed_transform(fetch(weights));
  for (SourceTensor* input : unread) input->is_read = false;
  weights.origin->tensor->release_pages();
  return is_fixed;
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
  check_keep_patterns(options.keep);
}

std::optional<Quantization> recipe_for(const WeightFormat& stored, bool is_sensitive, const Options& options) {
  if (options.bits == 0 || (stored.is_coded() && !options.requantize)) return std::nullopt;
  const bool few_channels = stored.shape.channels < kSmallestGroup;
  const bool is_small = stored.shape.size() <= kSmallLayer;
  int bits = options.bits;
  if (!options.uniform) {
    if (is_sensitive) bits = std::max(bits, kSensitiveBits);
    if (few_channels || is_small) bits = 8;
    if (stored.is_coded()) bits = std::max(options.bits, std::min(bits, stored.code.bits));
  }
  int64_t group = options.group == 0 ? default_group(bits, is_small) : options.group;
  if (few_channels || options.group == Options::kPerChannel) group = kWholeRow;
  return Quantization{bits, group, options.symmetric};
}

GraphRecipe::GraphRecipe(const Graph& graph, const Options& options)
    : options_(options),
      sensitive_(find_sensitive_matrices(graph)),
      image_filters_(find_image_filters(graph)),
      kept_(find_kept_layers(graph, options.keep)) {}

bool GraphRecipe::may_quantize(const Weights& weights) const {
  if (weights.stays_as_stored || kept_.matrices.contains(matrix_key(weights))) return false;
  if (weights.format.is_coded()) return options_.requantize;
  return weights.is_trained || !peek_is_fixed_transform(weights);
}

std::optional<Quantization> GraphRecipe::quantization_of(const Weights& weights) const {
  const MatrixKey key = matrix_key(weights);
  std::optional<Quantization> quantization = recipe_for(weights.format, sensitive_.contains(key), options_);
  if (!quantization || !may_quantize(weights)) return std::nullopt;
  if (weights.importance && options_.group == 0 && !options_.symmetric && quantization->bits <= kMostTwoLevelBits) {
    quantization->has_two_levels = groups_per_block_for(weights.format.shape) > 1;
    if (quantization->group != kWholeRow)
      quantization->group = quantization->has_two_levels ? kTwoLevelGroup : kWeightedGroup;
  }
  const auto filter = image_filters_.find(key);
  if (filter == image_filters_.end()) return quantization;
  // Balancing makes up for the coarser scales that integer sums over a whole row need.
  if (filter->second && quantization->bits == 8 && options_.group == 0) quantization = {8, kWholeRow, true};
  quantization->balanced = true;
  return quantization;
}

std::vector<std::string> GraphRecipe::notices() const {
  std::vector<std::string> notices;
  notices.reserve(kept_.idle_patterns.size());
  for (const std::string& pattern : kept_.idle_patterns)
    notices.push_back(fmt::format("--keep '{}' matches no layer. `nybble inspect` lists them.", printable(pattern)));
  return notices;
}

std::string unused_bits_notice(int bits) {
  return fmt::format(
      "no layer has {} bits. Small layers get more unless --uniform, quantised ones keep theirs unless --requantize, "
      "and fixed transforms and weights that are inputs stay as they are.",
      bits);
}

}  // namespace nybble
