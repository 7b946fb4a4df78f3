// The layers on which every backend's convolution and linear kernels are tested.
#pragma once

#include "base/shape.h"
#include "conformance/subject.h"

namespace nybble::conformance {

struct Layer {
  const char* why;
  Shape x;  // Channels last.
  int64_t outputs;
  Window window;
  int64_t groups = 1;

  WeightShape weight_shape() const { return {outputs, element_count(window.kernel), x.back() / groups}; }
};

Window window(Shape kernel, Shape strides = {}, const Shape& before = {}, const Shape& after = {},
              Shape dilations = {});

std::vector<Layer> layers();
// Calls visit(layer, seed). A sample takes a different fifth of the layers for each `variant`.
void for_each_layer(Subject& subject, uint32_t variant, const std::function<void(const Layer&, uint32_t)>& visit);

Weights float_weights(const Layer& layer, DType dtype, uint32_t seed);
// Quantised from `float_weights`. The layer's depth must suit two levels.
Weights two_level_weights(const Layer& layer, int bits, uint32_t seed);
// Linear layers of every width that two levels take, whose blocks have from 6 to 16 groups. `visit` gets a seed too.
void for_each_two_level_layer(const std::function<void(const Layer&, const Weights&, uint32_t)>& visit);
// As MatMulNBits has them: float32 scales of either sign, and perhaps zeros.
Weights imported_weights(const WeightShape& shape, int bits, int64_t group, bool has_zeros, uint32_t seed);

// Each seed gives another mix of bias, residual, activation and gate.
Case conv_case(const Layer& layer, const Weights& weights, uint32_t seed);

// One whose weights are an input. They must be dense fp32, with no row factors.
Case input_weights_case(const Layer& layer, const Weights& weights, uint32_t seed);

// Of any output, by the arithmetic that `method` names, and with the rounding of a MethodResult.
double error_bound(const Case& test, const Weights& weights, std::string_view method, double rounding = 0);

}  // namespace nybble::conformance
