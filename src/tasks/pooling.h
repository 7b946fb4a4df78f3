#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "nybble/embeddings.h"

namespace nybble::tasks {

// Appends to `pooled` one vector made of `states` [tokens, width], less the first `skipped` tokens. No token gives
// zeros.
void pool(Pooling pooling, std::span<const float> states, int64_t width, int64_t skipped, std::vector<float>& pooled);

// The modules of sentence-transformers that may follow the pooling.
struct Normalize {};

struct Dense {
  int64_t inputs = 0;
  std::vector<float> weights;  // [outputs, inputs]
  std::vector<float> bias;     // [outputs]
  bool has_tanh = false;
  std::vector<float> residual;  // Empty, or another [outputs, inputs], whose product is added last.
};

using VectorStage = std::variant<Normalize, Dense>;

void apply(const VectorStage& stage, std::vector<float>& vector);

}  // namespace nybble::tasks
