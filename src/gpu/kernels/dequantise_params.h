#pragma once

#include "layer_params.h"

struct DequantiseParams {
  struct LayerParams layer;  // Of the coded weights.
  int padded_channels;
  // Of the float weights, whose taps may have less padding.
  int float_channels;
  int float_depth;
};
