#include "compile/weight_store.h"

#include "base/elements.h"
#include "base/mapped_file.h"
#include "compile/recipe.h"

namespace nybble {
namespace {

void release_pages(const Tensor& tensor) { release_mapped_pages({tensor.data(), tensor.byte_size()}); }

void release_pages(const Weights& weights) {
  release_pages(weights.data);
  release_pages(weights.scales);
}

// For two views that begin at one address.
bool is_same_view(const Weights& a, const Weights& b) {
  const auto address = [](const std::optional<Tensor>& tensor) { return tensor ? tensor->data() : nullptr; };
  return a.format == b.format && a.row_stride == b.row_stride && a.channel_stride == b.channel_stride &&
         a.scales.data() == b.scales.data() && address(a.zeros) == address(b.zeros) &&
         address(a.offsets) == address(b.offsets) && a.row_factors == b.row_factors;
}

bool packs_alike(const Step& a, const Step& b) {
  return a.backend == b.backend && a.method == b.method && std::get<Conv>(a.op).groups == std::get<Conv>(b.op).groups;
}

}  // namespace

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
  if (must_be_aligned && held.data() == tensor.data() && !is_aligned(tensor)) {
    held = tensor.to(tensor.dtype());
    release_pages(tensor);
  }
  return entry->second.index;
}

int32_t WeightStore::add_layer(Step& step, const Weights& stored, bool is_output_layer,
                               FunctionRef<const Backend&()> assign_backend) {
  const std::optional<Quantization> quantization = recipe_for(stored.format, is_output_layer, settings_.options);
  bool is_counted = false;
  for (auto [entry, end] = layers_.equal_range(stored.data.data()); entry != end; ++entry) {
    const Layer& earlier = entry->second;
    if (!is_same_view(earlier.source, stored) || earlier.quantization != quantization) continue;
    is_counted = true;
    step.weights = earlier.canonical;
    assign_backend();
    if (!packs_alike(step, earlier.step)) continue;
    step.weights = earlier.step.weights;
    return earlier.index;
  }

  const Weights weights = quantization ? quantize(stored, *quantization, settings_.threads) : stored;
  if (!is_counted) program_.weight_bytes += weights.stored_bytes();
  step.weights = weights.format;
  const Backend& backend = assign_backend();
  PackedWeights packed = backend.pack(step, weights, settings_.threads);
  release_pages(stored);
  step.weights = packed.format;
  const int32_t index = add(std::move(packed.memory));
  layers_.emplace(stored.data.data(), Layer{stored, quantization, weights.format, step, index});
  return index;
}

}  // namespace nybble
