#pragma once

#include "conv_params.h"

struct WinogradParams {
  struct ConvParams conv;
  int tiles;  // Across the batch.
  int tiles_down;
  int tiles_across;
  int fours;  // Of the input channels.
};
