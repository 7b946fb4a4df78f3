// What every kernel that has packed weights is told of its layer. gpu/weight_layout.h gives the layout.
#pragma once

struct LayerParams {
  // The words in a packed row, and where its levels and their multiples start.
  int row_words;
  int levels_word;
  int multiples_word;
  // The quads in the buffer of weights: all of the layer's, unless they are too large for one.
  int first_quad;
  int quads;

  int outputs;
  // Of each of the layer's groups. A depthwise layer counts as one.
  int group_outputs;
  int group_quads;

  int has_bias;
  int has_residual;
  int has_slopes;
  int has_gate;
  float alpha;
  float beta;
};
