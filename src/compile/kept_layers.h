// The option `keep`.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "quant/layer_weights.h"

namespace nybble {

// Throws unless each is a regular expression.
void check_keep_patterns(const std::vector<std::string>& patterns);

struct KeptLayers {
  std::set<MatrixKey> matrices;
  std::vector<std::string> idle_patterns;  // Those that match no layer.
};

// A pattern may match any part of a layer's name, or of its weights'.
KeptLayers find_kept_layers(const Graph& graph, const std::vector<std::string>& patterns);

}  // namespace nybble
