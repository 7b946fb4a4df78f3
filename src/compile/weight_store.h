#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "base/function_ref.h"
#include "compile/placer.h"
#include "compile/recipe.h"
#include "quant/layer_weights.h"

namespace nybble {

// Gathers a program's weights and counts their bytes. What several steps use in the same way is held once.
class WeightStore {
 public:
  WeightStore(const Graph& graph, Program& program, const CompileSettings& settings);

  // Returns the weight's index. A large constant stays where it is, unless it must be aligned and is not.
  int32_t add_constant(const Tensor& tensor, bool must_be_aligned);

  // Quantises a layer as the options ask, has the step placed once it has that format, and packs the weights
  // for the step's method. The pages of the source are then released. Returns the weight's index.
  int32_t add_layer(Step& step, const Weights& stored, FunctionRef<Assignment(const Backend* holder)> assign);

 private:
  // Both records keep their source alive, so that no other tensor can come to have its address.
  struct Constant {
    Tensor source;
    int32_t index = 0;
  };

  struct Layer {
    Weights source;
    WeightFormat canonical;
    Assignment assignment;
    int64_t groups;
    WeightFormat packed;
    int32_t index;
  };

  int32_t add(Tensor tensor);
  // With their contents, quantised as the options ask.
  Weights prepare(const Weights& stored) const;

  Program& program_;
  const CompileSettings& settings_;
  std::map<std::pair<const std::byte*, size_t>, Constant> constants_;
  std::multimap<MatrixKey, Layer> layers_;
  GraphRecipe recipe_;
  int64_t packed_bytes_ = 0;
  int64_t layer_count_;
  int64_t layers_begun_ = 0;
};

// For two layers with one MatrixKey: whether they have the very same weights, which are then held and counted once.
bool are_same_weights(const Weights& a, const Weights& b);

}  // namespace nybble
