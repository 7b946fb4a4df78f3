// What a sequence holds besides tokens. A Decoder works each out when it first reads a row that needs it, so one that
// a cached prefix covers costs nothing. Sequences that share one must not be read by two threads at once.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/digest.h"
#include "nybble/tensor.h"
#include "plan/kv_cache.h"

namespace nybble::runtime {

// The input of a model's encoder, to which all of a sequence's rows attend.
struct Encoding {
  Tensor input;  // With a batch of 1.
  std::optional<KvCache> keys = {};
};

// Embeddings that stand in the place of tokens: those of an image, row by row.
struct ImageRows {
  Digest digest;  // Of all that they depend on.
  int64_t height = 1;
  int64_t width = 1;
  std::function<std::vector<NamedTensor>()> tower_inputs = {};
  std::optional<Tensor> embeddings = {};

  int64_t count() const { return height * width; }
};

}  // namespace nybble::runtime
