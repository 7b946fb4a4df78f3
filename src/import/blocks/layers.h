// The modules that have weights. Each adds nodes with the module's name, and works on the last axis.
#pragma once

#include <array>
#include <cmath>
#include <optional>

#include "import/blocks/net.h"

namespace nybble::families {

struct Linear {
  int64_t outputs = 0;
  bool has_bias = true;
  Elementwise activation = kNoActivation;
  std::optional<Term> gate = {};  // Multiplies the activated result.
  // Where several layers are stored as one matrix: its rows, and the first of this layer's.
  int64_t stored_outputs = outputs;
  int64_t first_output = 0;
  bool stays_as_stored = false;  // Neither its weights nor its input are ever quantised.
  float input_gain = 1;
  char separator = '.';  // Before "weight" and "bias".
};

Term linear(const Module& module, const Term& x, const Linear& layer);
// With as many outputs as its weights have rows.
Term stored_linear(const Module& module, const Term& x, bool has_bias = false);

// The input of a layer with this tensor. In a Hadamard-rotated file that is rotated too.
Term input_for(Net& net, const std::string& tensor, const Term& x);
// What a LoRA adapter adds to these outputs of a layer with this tensor, or kAbsent.
ValueId adapter_update(Net& net, const std::string& tensor, const Term& x, const Linear& layer);
// A GGUF file may have a factor for each of a module's matrices, as it does for FP8 and NVFP4. Otherwise they are 1.
std::vector<float> stored_factors(const Module& module, int64_t matrices);

// All of a tensor that has `count` elements, in any shape.
std::vector<float> parameter(const Module& tensor, int64_t count);
// A tensor as a float32 constant, which is read only when it is folded or packed.
Term stored_tensor(const Module& tensor, const Shape& shape);
inline float inverse_root(double value) { return static_cast<float>(1 / std::sqrt(value)); }
inline int64_t width_of(const Term& x) { return x.shape().back().value(); }
// [rows, heads * size] to [rows, heads, size], and back.
Term split_heads(const Term& x, int64_t size);
Term join_heads(const Term& x);

// `gain` multiplies the result.
Term rms_norm(const Module& module, const Term& x, float gain = 1);
Term layer_norm(const Module& module, const Term& x, bool has_bias = true);
// An RMS norm with these scales, or with none.
Term rms_norm(const Term& x, float epsilon, const std::optional<Term>& scales = {});
// An RMS norm of each head of [rows, heads * size].
Term norm_heads(const Module& module, const Term& x, int64_t size);

// For a Lookup or a Conv, or both.
ValueId table_weights(const Module& module, int64_t rows, int64_t columns);
Term look_up(const Module& module, ValueId weights, const Term& indices);
// Rows of a table that is never quantised: those of positions are small, and their errors reach every layer.
Term exact_rows(const Module& module, const Shape& shape, const Term& indices);

// Three modules, unless the file has the one that holds them in this order.
struct QkvNames {
  const char* queries = "q_proj";
  const char* keys = "k_proj";
  const char* values = "v_proj";
  const char* fused = "qkv_proj";
};

std::array<Term, 3> project_qkv(const Module& attention, const QkvNames& names, const Term& x, int64_t query_width,
                                int64_t key_width, bool has_bias);

struct MlpNames {
  const char* gate = "gate_proj";
  const char* up = "up_proj";
  const char* down = "down_proj";
  const char* fused = "gate_up_proj";  // The gate's rows, and then the others.
};

struct Mlp {
  int64_t width = 0;  // For a gated one, 0 takes it from the tensors.
  Elementwise activation = {Function::silu};
  bool has_bias = false;
  MlpNames names = {};
  float sharpness =
      1;  // The activation is f(sharpness * x) / sharpness, as quick GELU is of SiLU. Not for a gated one.
};

Term mlp(const Module& up, const Module& down, const Term& x, const Mlp& sizes);
// down_proj(activation(gate_proj(x)) * up_proj(x))
Term gated_mlp(const Module& module, const Term& x, const Mlp& sizes);
// The same, with the fused module.
Term fused_gated_mlp(const Module& module, const Term& x, const Mlp& sizes);

}  // namespace nybble::families
