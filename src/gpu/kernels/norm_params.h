#pragma once

// Of a norm, and of its gradient.
struct NormParams {
  int rows;
  int length;
  float epsilon;
  int has_scale;
  int has_bias;
  int has_means;
  int has_inverse_deviations;
  // The gradients of scale and bias are first summed over each of `blocks` runs of `block_rows` rows.
  int has_dscale;
  int has_dbias;
  int blocks;
  int block_rows;
};
