#pragma once

#include "layer_params.h"
#include "window_params.h"

struct ConvParams {
  struct LayerParams layer;
  struct WindowParams window;
  int rows;            // Of the output, across the batch.
  int input_channels;  // In all groups.
  int channels;        // In one.
  int padded_channels;
};
