#pragma once

#include "layer_params.h"

struct LookupParams {
  struct LayerParams layer;
  int count;  // Of the indices.
  int channels;
};
