// What the kernels that make the layout of gpu/weight_layout.h are told.
#pragma once

struct PackParams {
  // Of the layout that is made.
  int panels;
  int row_words;
  int group_outputs;
  int group_quads;
  int padded_channels;
  // Of the source. Strides are in elements, but that of rows of codes is in bits.
  int rows;
  int taps;
  int channels;
  int row_stride;
  int tap_stride;
  int channel_stride;
};
