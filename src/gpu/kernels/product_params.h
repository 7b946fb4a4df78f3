#pragma once

#include "conv_params.h"

// A layer of one group as a product of matrices: `rows` pixels by `depth`, which is the weights' padded depth.
struct ProductParams {
  struct ConvParams conv;
  int rows;
  int depth;
  // With SPLIT, each of `splits` parts of the depth is summed apart.
  int splits;
  int split_depth;
};
