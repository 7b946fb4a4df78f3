// How every GPU kernel finds a layer's weights. One packed copy serves every row count and a tied embedding's look-up.
//
// Each row is a list of 32-bit words: [weights][levels][multiples][factor]. A *panel* interleaves 32 rows word by word,
// so one 16-byte load or texel has the same word of four rows, a *quad*, and eight work-items read one whole cache
// line. Panels follow each other, so a layer that is too large for one buffer splits between any two.
//
//   weights    fp32, or two 16-bit floats to a word, or chunks of 32 codes in `bits` words. A chunk has a plane of the
//              low 2, 4 or 8 bits, then one of the rest. In a plane's word, even codes fill the low half from the
//              bottom and odd codes the high half, so that one mask gives a pair of fp16 numbers.
//   levels     for each span, its scale and offset side by side, the offset adjusted for a stored zero. They are fp16
//              if that is exact, else fp32. With two levels, there is one pair for each block instead. A power of
//              two in the factor brings a row's largest to between 2^14 and the top of fp16's range.
//   multiples  for each span of a block, the multiples of its scale and offset, in 4 or 8 bits each
//
// Each tap's channels are padded to a multiple of 4, and each of a layer's groups to whole quads. Padding has finite
// weights, and a kernel must multiply them by zeros.
#pragma once

#include <cstdint>

#include "gpu/code_library.h"
#include "ir/ops.h"
#include "quant/weights.h"

namespace nybble::gpu {

constexpr int64_t kQuad = 4;
constexpr int64_t kPanelRows = 32;
constexpr int64_t kChunk = 32;

// Whole panels.
struct WeightPiece {
  int64_t first_quad = 0;
  int64_t quads = 0;  // Without those that only fill the last panel.
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct WeightLayout {
  // `packed` is the format that packing gave.
  WeightLayout(const WeightFormat& packed, int64_t layer_groups);
  // Each of a stack's matrices starts a panel. `format` is then that of one, and `quads` counts those of all.
  static WeightLayout of(const Op& op, WeightFormat packed);

  WeightFormat format;
  // Each output reads one input channel. The rows are then not grouped, and k is the tap.
  bool is_depthwise = false;
  int64_t group_outputs = 0;
  int64_t group_quads = 0;
  int64_t quads = 0;

  int64_t padded_channels = 0;  // k = tap * padded_channels + channel
  int64_t depth = 0;            // Past the last k, a multiple of 4. Codes go on to a whole chunk.
  int64_t span = 0;             // The neighbours along k that share their levels; 0 for the whole row.
  int64_t spans = 0;            // Enough for every k of every chunk.
  int multiple_bits = 0;

  int64_t levels_word = 0;
  int64_t multiples_word = 0;
  int64_t row_words = 0;

  int64_t panels() const;
  int64_t panel_bytes() const { return row_words * kPanelRows * 4; }
  int64_t bytes() const { return panels() * panel_bytes(); }
  int64_t packed_row(int64_t row) const { return row / group_outputs * group_quads * kQuad + row % group_outputs; }

  // As few as fit buffers of `largest_bytes`. Throws a DeviceError if one panel does not.
  std::vector<WeightPiece> pieces(int64_t largest_bytes) const;

  // The W_ constants of kernels/weights.cl, but for W_IMAGE.
  Constants constants() const;
};

// Where the low or the high plane of a chunk holds code i.
struct PlaneField {
  int word = 0;
  int shift = 0;
};
constexpr int low_plane_bits(int bits) {
  if (bits == 8) return 8;
  return bits >= 4 ? 4 : 2;
}
constexpr PlaneField plane_field(int i, int plane_bits) {
  return {i * plane_bits / 32, i % 2 * 16 + i / 2 * plane_bits % 16};
}

}  // namespace nybble::gpu
