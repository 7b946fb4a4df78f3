#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "nybble/options.h"
#include "quant/quantize.h"

namespace nybble {

// What a program would hold, known without quantising or packing a layer.
struct Inventory {
  struct Matrix {
    Weights weights;  // Without the factors that layers fold into it.
    std::optional<Quantization> quantization;
    // How many times Program::weight_bytes counts it: once for each set of factors, and once if a layer folds none.
    int64_t uses_with_factors = 0;
    int64_t uses_without = 0;
  };

  std::vector<Matrix> matrices;
  int64_t constant_bytes = 0;
  std::vector<std::string> notices;
};

// `graph` must have been rewritten.
Inventory take_inventory(const Graph& graph, const Options& options);

}  // namespace nybble
