// Pieces of graph that several importers need. Tensors here are channels-first, as in ONNX and PyTorch.
#pragma once

#include "ir/builder.h"

namespace nybble {

// Graphs compute in float32 whatever narrower float type a file uses.
ValueId widen(Builder& builder, ValueId value);

// Runs a channels-last operation on channels-first `inputs[0]`.
ValueId add_channels_first(Builder& builder, Op op, std::vector<ValueId> inputs);

// A [C] vector shaped to broadcast along axis 1 of a tensor with `rank` axes.
ValueId along_channels(Builder& builder, ValueId vector, int64_t rank);

struct BatchNormParameters {
  ValueId scale;
  ValueId bias;
  ValueId mean;
  ValueId variance;
  float epsilon;
};

ValueId batch_norm(Builder& builder, ValueId x, const BatchNormParameters& parameters);

// Reduces every axis after the channels to size 1.
ValueId global_pool(Builder& builder, ValueId x, Reduce::Kind kind);

}  // namespace nybble
