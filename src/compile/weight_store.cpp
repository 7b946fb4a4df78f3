#include "compile/weight_store.h"

#include <algorithm>
#include <iterator>

#include "base/elements.h"
#include "base/mapped_file.h"

namespace nybble {
namespace {

// Reading a small constant in its file may make megabytes of its neighbours resident.
constexpr size_t kLargestCopiedConstant = 256 << 10;

void release_pages(const Weights& weights) {
  std::ranges::for_each(weights.stack, release_pages);
  if (weights.origin) weights.origin->tensor->release_pages();
  release_mapped_pages(weights.data);
  release_mapped_pages(weights.scales);
}

bool packs_alike(const Assignment& a, const Assignment& b) {
  return a.backend == b.backend && a.choice.layout == b.choice.layout &&
         a.choice.layout_variant == b.choice.layout_variant;
}

int64_t count_layers(const Graph& graph) {
  int64_t count = 0;
  for (const Node& node : graph.nodes) {
    if (graph.weights_of(node) != nullptr) ++count;
    for (const Graph& branch : node.branches) count += count_layers(branch);
  }
  return count;
}

}  // namespace

bool are_same_weights(const Weights& a, const Weights& b) {
  const auto address = [](const std::optional<Tensor>& tensor) { return tensor ? tensor->data() : nullptr; };
  return a.format == b.format && a.blocks == b.blocks && a.row_stride == b.row_stride &&
         a.channel_stride == b.channel_stride && a.scales.data() == b.scales.data() &&
         address(a.zeros) == address(b.zeros) && address(a.offsets) == address(b.offsets) &&
         a.row_factors == b.row_factors;
}

WeightStore::WeightStore(const Graph& graph, Program& program, const CompileSettings& settings)
    : program_(program), settings_(settings), recipe_(graph, settings.options), layer_count_(count_layers(graph)) {
  std::ranges::move(recipe_.notices(), std::back_inserter(program.notices));
}

int32_t WeightStore::add(Tensor tensor) {
  program_.weights.push_back(std::move(tensor));
  return static_cast<int32_t>(program_.weights.size() - 1);
}

int32_t WeightStore::add_constant(const Tensor& tensor, bool must_be_aligned) {
  const auto [entry, is_new] = constants_.try_emplace({tensor.data(), tensor.byte_size()}, Constant{tensor});
  if (is_new) {
    program_.weight_bytes += static_cast<int64_t>(tensor.byte_size());
    entry->second.index = add(tensor);
  }
  Tensor& held = program_.weights[entry->second.index];
  const bool needs_copy = tensor.byte_size() <= kLargestCopiedConstant || (must_be_aligned && !is_aligned(tensor));
  if (needs_copy && held.data() == tensor.data()) {
    held = tensor.to(tensor.dtype());
    release_mapped_pages(tensor);
  }
  return entry->second.index;
}

Weights WeightStore::prepare(const Weights& stored) const {
  if (!stored.stack.empty()) {
    std::vector<Weights> matrices;
    for (const Weights& matrix : stored.stack) {
      // They may have to be packed twice.
      matrices.emplace_back(prepare(matrix)).is_disposable = false;
    }
    return Weights::stacked(std::move(matrices));
  }
  const std::optional<Quantization> quantization = recipe_.quantization_of(stored);
  Weights weights = fetch(stored);
  if (quantization) weights = quantize(weights, *quantization, settings_.threads);
  if (!weights.format.code.has_kernels()) weights = weights.decoded();
  // A code for each weight is two or three times as quick to read as an index for each few.
  if (settings_.options.memory == MemoryMode::high) weights.format.code.codebook = Codebook::none;
  weights.is_disposable = quantization.has_value();
  return weights;
}

int32_t WeightStore::add_layer(Step& step, const Weights& stored, FunctionRef<Assignment(const Backend*)> assign) {
  if (settings_.options.on_packing) settings_.options.on_packing(std::min(layers_begun_++, layer_count_), layer_count_);
  const MatrixKey key = matrix_key(stored);
  bool is_counted = false;
  for (auto [entry, end] = layers_.equal_range(key); entry != end; ++entry) {
    const Layer& earlier = entry->second;
    if (!are_same_weights(earlier.source, stored)) continue;
    is_counted = true;
    step.weights = earlier.canonical;
    if (!packs_alike(assign(earlier.assignment.backend), earlier.assignment) || group_count(step.op) != earlier.groups)
      continue;
    step.weights = earlier.packed;
    return earlier.index;
  }

  const Weights weights = prepare(stored);
  if (!is_counted) program_.weight_bytes += weights.stored_bytes();
  step.weights = weights.format;
  const Assignment assignment = assign(nullptr);
  PackedWeights packed = assignment.backend->pack(step, weights, settings_.threads);
  release_pages(stored);
  step.weights = packed.format;
  // A model over the limit never runs. It is compiled to the end, on untouched pages, to tell what it would need.
  packed_bytes_ += static_cast<int64_t>(packed.memory.byte_size());
  const int64_t limit = settings_.options.memory_limit;
  const int32_t index =
      add(limit != 0 && packed_bytes_ > limit ? Tensor::zeros(packed.memory.dtype(), packed.memory.shape())
                                              : settings_.put_away(std::move(packed.memory)));
  layers_.emplace(key, Layer{stored, weights.format, assignment, group_count(step.op), packed.format, index});
  return index;
}

}  // namespace nybble
