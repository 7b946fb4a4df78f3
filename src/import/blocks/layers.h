// The modules that have weights. Each adds nodes with the module's name, and works on the last axis.
#pragma once

#include <array>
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
};

Term linear(const Module& module, const Term& x, const Linear& layer);

// `gain` multiplies the result.
Term rms_norm(const Module& module, const Term& x, float gain = 1);
Term layer_norm(const Module& module, const Term& x);

// For a Lookup or a Conv, or both.
ValueId table_weights(const Module& module, int64_t rows, int64_t columns);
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

struct Mlp {
  int64_t width = 0;
  Elementwise activation = {Function::silu};
  bool has_bias = false;
};

Term mlp(const Module& up, const Module& down, const Term& x, const Mlp& sizes);
// down_proj(activation(gate_proj(x)) * up_proj(x))
Term gated_mlp(const Module& module, const Term& x, const Mlp& sizes);
// The same, where gate_up_proj holds the gate's rows and then the others.
Term fused_gated_mlp(const Module& module, const Term& x, const Mlp& sizes);

}  // namespace nybble::families
