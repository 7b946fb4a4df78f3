#pragma once

#include <array>
#include <string>

#include "import/language/checkpoint.h"
#include "ir/builder.h"

namespace nybble::language {

// How a model computes and stores its norms and linear layers.
struct LayerStyle {
  Norm norm;                   // A layer norm has a bias, and an RMS norm none.
  float norm_offset = 0;       // Added to the stored scales.
  bool is_transposed = false;  // Linear weights are [inputs, outputs].
};

// A module's name is that of its tensors, less ".weight" or ".bias".
struct Linear {
  std::string name;
  int64_t outputs = 0;
  bool has_bias = true;
  // Where several layers are stored as one matrix: its rows, and the first of this layer's.
  int64_t stored_outputs = outputs;
  int64_t first_output = 0;
};

// y = activation(linear(x) + residual) * gate
struct Epilogue {
  Elementwise activation = kNoActivation;
  ValueId residual = kAbsent;
  ValueId gate = kAbsent;
};

// Either three modules, or one that holds them in this order.
struct QkvNames {
  std::string queries;
  std::string keys;
  std::string values;
  std::string fused;
};

QkvNames gguf_qkv_names(const Checkpoint& checkpoint);

// Adds a checkpoint's modules to a graph, as nodes with their names. All work on the last axis.
class Layers {
 public:
  Layers(Builder& builder, Checkpoint& checkpoint, const LayerStyle& style)
      : builder_(builder), checkpoint_(checkpoint), style_(style) {}

  ValueId linear(const Linear& layer, ValueId x, const Epilogue& epilogue = {});
  std::array<ValueId, 3> qkv(const std::string& prefix, const QkvNames& names, ValueId x, int64_t query_width,
                             int64_t key_width, bool has_bias);
  // `gain` multiplies the result.
  ValueId norm(const std::string& name, ValueId x, float gain = 1);

  // For a Lookup or a Conv, or both.
  ValueId weights(const std::string& name, int64_t rows, int64_t columns);
  // Rows of a table that is never quantised: those of positions are small, and their errors reach every layer.
  ValueId exact_rows(const std::string& name, const Shape& shape, ValueId indices);

 private:
  std::vector<float> vector(const std::string& name, int64_t size);
  ValueId constant(const std::vector<float>& values);

  Builder& builder_;
  Checkpoint& checkpoint_;
  LayerStyle style_;
};

}  // namespace nybble::language
