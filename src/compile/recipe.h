#pragma once

#include <map>
#include <optional>
#include <set>

#include "compile/kept_layers.h"
#include "ir/graph.h"
#include "nybble/options.h"
#include "quant/layer_weights.h"
#include "quant/quantize.h"

namespace nybble {

// Throws if the options that concern quantising are out of range or contradict each other.
void check_quantization_options(const Options& options);

// How to quantise a matrix under `options`; nothing if it stays as stored. A sensitive one is worth more bits.
std::optional<Quantization> recipe_for(const WeightFormat& stored, bool is_sensitive, const Options& options);

// What the options do to the layers of a graph and its branches. This goes by matrix and not by layer, so that a shared
// one has one format, and is stored once.
class GraphRecipe {
 public:
  // The options must outlive it.
  GraphRecipe(const Graph& graph, const Options& options);

  // It may not if it is quantised already, matches `keep`, or is a fixed transform. This reads some of its weights.
  bool may_quantize(const Weights& weights) const;
  // Nothing if it stays as stored.
  std::optional<Quantization> quantization_of(const Weights& weights) const;

  // About patterns that keep nothing.
  std::vector<std::string> notices() const;

 private:
  const Options& options_;
  std::set<MatrixKey> sensitive_;
  std::map<MatrixKey, bool> image_filters_;
  KeptLayers kept_;
};

// What to tell a user whose --bits changed no layer.
std::string unused_bits_notice(int bits);

}  // namespace nybble
