#pragma once

#include "layer_params.h"

// A window over three axes, of which the first may have size 1.
struct WindowParams {
  int input[3];
  int output[3];
  int taps[3];
  int strides[3];
  int dilations[3];
  int before[3];
};

struct ConvGeneralParams {
  struct LayerParams layer;
  struct WindowParams window;
  int pixels;
  int input_channels;  // In all groups.
  int channels;
  int padded_channels;
};
