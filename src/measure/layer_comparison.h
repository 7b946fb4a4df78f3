// The error after each layer of a model, against the same layer of another.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/divergence.h"
#include "measure/samples.h"
#include "runtime/model.h"

namespace nybble {

struct LayerError {
  std::string name;
  std::string format;
  Difference difference;
};

// Compiles both models again with every layer's result as an output. The errors include those of the layers before.
// Layers are paired by name, or by order if the files name them differently. Those inside an If or a Loop are left out.
std::vector<LayerError> compare_layers(const runtime::Model& model, const runtime::Model& baseline,
                                       std::span<const Sample> samples);

// The first layer that overflows, or else the first whose error is far above all before it, and matters in the end.
std::optional<size_t> find_first_jump(std::span<const LayerError> layers);

}  // namespace nybble
