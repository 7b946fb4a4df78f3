#pragma once

#include "gpu/kernels/pack_params.h"
#include "gpu/recipes/common.h"
#include "gpu/weight_layout.h"

namespace nybble::gpu {

// With the strides of [rows, channels, taps].
inline PackParams pack_params(const WeightLayout& layout) {
  const WeightShape& shape = layout.format.shape;
  return {.panels = to_int(layout.panels()),
          .row_words = to_int(layout.row_words),
          .group_outputs = to_int(layout.group_outputs),
          .group_quads = to_int(layout.group_quads),
          .padded_channels = to_int(layout.padded_channels),
          .rows = to_int(shape.rows),
          .taps = to_int(shape.taps),
          .channels = to_int(shape.channels),
          .row_stride = to_int(shape.depth()),
          .tap_stride = 1,
          .channel_stride = to_int(shape.taps)};
}

// Of kernels/pack_floats.cl, for weights of this type.
inline Source pack_floats_source(DType dtype, int group_size) {
  const bool is_wide = dtype == DType::float32;
  return {"pack_floats", group_size, {{"ELEMENT", is_wide ? "uint" : "ushort"}, {"PER_WORD", is_wide ? "1" : "2"}}};
}

}  // namespace nybble::gpu
