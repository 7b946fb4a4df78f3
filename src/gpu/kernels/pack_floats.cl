// Float weights that lie in any order, to panels whose factors are 1. A work-item makes one word. ELEMENT is an
// unsigned integer of a weight's size, and a word holds PER_WORD of them.
#include "pack_params.h"

KERNEL(pack_floats, GLOBAL const ELEMENT* source, GLOBAL uint* packed, PARAMS(PackParams) p) {
  const int word = GLOBAL_ID / 32 % p.row_words;
  const int panel = GLOBAL_ID / 32 / p.row_words;
  if (panel >= p.panels) return;
  const int place = panel * 32 + GLOBAL_ID % 32;
  const int in_group = place % (p.group_quads * 4);
  const int row = place / (p.group_quads * 4) * p.group_outputs + in_group;

  uint bits = 0;
  if (in_group < p.group_outputs && row < p.rows) {
    if (word == p.row_words - 1) {
      bits = bits_of_float(1.0f);
    } else {
      UNROLL for (int i = 0; i < PER_WORD; ++i) {
        const int tap = (word * PER_WORD + i) / p.padded_channels;
        const int channel = (word * PER_WORD + i) % p.padded_channels;
        if (tap < p.taps && channel < p.channels)
          bits |= (uint)source[row * p.row_stride + tap * p.tap_stride + channel * p.channel_stride] << (16 * i);
      }
    }
  }
  packed[GLOBAL_ID] = bits;
}
