#include "conformance/attention.h"

#include <cstring>

#include "base/memory.h"
#include "base/shape.h"

namespace nybble::conformance {

Tensor run_cached(const Backend& backend, const Heads& heads, const std::vector<std::optional<Tensor>>& inputs,
                  DType dtype, int64_t chunk, int threads, int code_bits) {
  KvCache cache(CacheLayout::uniform(
      {.layers = 2, .heads = heads.keys, .head_size = heads.size, .dtype = dtype, .code_bits = code_bits}));
  cache.prepare_to_write(0, heads.length);
  // What a truncated sequence left behind must not matter.
  for (int64_t page = 0; page * kPagePositions < heads.length; ++page)
    std::memset(cache.head(page, 0, 0).keys, 0xff, cache.layout().page_bytes());
  const KvCache* const caches[] = {nullptr, &cache};

  const Tensor y = Tensor::zeros(DType::float32, {heads.length, heads.queries * heads.size});
  const Tensor biases = heads.biases();
  const Tensor sinks = heads.sinks();
  if (heads.block > 0) chunk = round_up(chunk, heads.block);
  for (int64_t first = 0; first < heads.length; first += chunk) {
    const int64_t rows = std::min(chunk, heads.length - first);
    std::vector<int32_t> positions(rows);
    for (int64_t row = 0; row < rows; ++row) positions[row] = static_cast<int32_t>(first + row);
    const std::vector<int32_t> sequences(rows, 1);

    Problem problem = {heads.cached(1), std::vector<Operand>(CachedAttention::kInputCount), {}, {}, threads};
    std::vector<const std::byte*> reads(CachedAttention::kInputCount);
    for (size_t i = 0; i < CachedAttention::kPositions; ++i) {
      if (const std::optional<Tensor>& input = inputs[i]) {
        const int64_t width = input->shape()[1];
        problem.inputs[i] = {true, DType::float32, {rows, width}, rows * width};
        reads[i] = input->data() + first * width * 4;
      }
    }
    problem.inputs[CachedAttention::kPositions] =
        problem.inputs[CachedAttention::kSequences] = {true, DType::int32, {rows}, rows};
    reads[CachedAttention::kPositions] = reinterpret_cast<const std::byte*>(positions.data());
    reads[CachedAttention::kSequences] = reinterpret_cast<const std::byte*>(sequences.data());
    std::vector<int32_t> ends;
    if (heads.block > 0) {
      for (const int32_t position : positions) ends.push_back(heads.end_of(position));
      problem.inputs[CachedAttention::kEnds] = problem.inputs[CachedAttention::kPositions];
      reads[CachedAttention::kEnds] = reinterpret_cast<const std::byte*>(ends.data());
    }
    if (heads.has_biases) {
      problem.inputs[CachedAttention::kBiases] = {true, DType::float32, biases.shape(), biases.size()};
      reads[CachedAttention::kBiases] = biases.data();
    }
    if (heads.has_sinks) {
      problem.inputs[CachedAttention::kSinks] = {true, DType::float32, sinks.shape(), sinks.size()};
      reads[CachedAttention::kSinks] = sinks.data();
    }
    problem.outputs = {problem.inputs[Attention::kQueries]};

    const BoundKernel kernel = backend.bind("cached_attention", problem);
    const std::shared_ptr<std::byte> scratch = allocate(kernel.launch->scratch_bytes());
    std::memset(scratch.get(), 0xff, kernel.launch->scratch_bytes());
    std::byte* const writes[] = {y.mutable_data() + first * y.shape()[1] * 4};
    kernel.launch->run({reads, writes, scratch.get(), caches});
  }
  return y;
}

}  // namespace nybble::conformance
