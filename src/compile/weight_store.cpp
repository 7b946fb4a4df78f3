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

}  // namespace

int32_t WeightStore::add(Tensor tensor) {
  program_.weights.push_back(std::move(tensor));
  return static_cast<int32_t>(program_.weights.size() - 1);
}

int32_t WeightStore::add_constant(const Tensor& tensor, bool must_be_aligned) {
  program_.weight_bytes += static_cast<int64_t>(tensor.byte_size());
  if (!must_be_aligned || is_aligned(tensor)) return add(tensor);
  const int32_t index = add(tensor.to(tensor.dtype()));
  release_pages(tensor);
  return index;
}

Weights WeightStore::prepare(const Weights& stored, bool writes_output) const {
  const std::optional<Quantization> quantization = recipe_for(stored.format, writes_output, settings_.options);
  if (!quantization) return stored;
  Weights quantized = quantize(stored, *quantization, settings_.threads);
  release_pages(stored);
  return quantized;
}

int32_t WeightStore::add_packed(const Backend& backend, Step& step, const Weights& weights) {
  program_.weight_bytes += weights.stored_bytes();
  PackedWeights packed = backend.pack(step, weights, settings_.threads);
  release_pages(weights);
  step.weights = packed.format;
  return add(std::move(packed.memory));
}

}  // namespace nybble
