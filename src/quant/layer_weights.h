// Weights that stand for a matrix of a source tensor. They have a format and row factors, but no contents until they
// are fetched, so a graph costs nothing to hold and its layers are read one at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <tuple>

#include "quant/source_tensor.h"

namespace nybble {

struct WeightOrigin {
  std::shared_ptr<SourceTensor> tensor;
  Arrangement arrangement;
  const QuantizedPart* part = nullptr;  // The one of the tensor's that is this matrix, if any is.
};

// Null if the tensor has no part that is this matrix.
const QuantizedPart* find_part(const SourceTensor& tensor, const Arrangement& arrangement, const WeightShape& shape);

// A matrix of `tensor`. If it is not quantised, it will be fetched as `float_type`.
Weights layer_weights(std::shared_ptr<SourceTensor> tensor, Arrangement arrangement, const WeightShape& shape,
                      DType float_type);

// The weights with their contents: a view where one will do. Weights without an origin have them already.
Weights fetch(const Weights& weights);

// Equal for the weights of layers that use one matrix, whatever factors each has folded into it.
using MatrixKey = std::tuple<uintptr_t, Arrangement, int64_t, int64_t, int64_t>;
MatrixKey matrix_key(const Weights& weights);

}  // namespace nybble
