// Codes of BITS bits to the planes of panels of one group. A work-item makes one word. The codes lie end to end, or
// else in blocks of BLOCK_CODES codes and BLOCK_BITS bits, where `fields` has the bit at which each code's part of each
// plane starts, and the stored bits of FLIPS are inverted.
#include "pack_params.h"

#define LOW_BITS (BITS == 8 ? 8 : BITS >= 4 ? 4 : 2)

FUNCTION uint bits_at(GLOBAL const uchar* source, int first, int count) {
  const uint low = source[first >> 3];
  const uint both = (first & 7) + count > 8 ? low | (uint)source[(first >> 3) + 1] << 8 : low;
  return both >> (first & 7) & ((1u << count) - 1u);
}

KERNEL(pack_codes, GLOBAL const uchar* source, GLOBAL const int* fields, GLOBAL uint* packed, PARAMS(PackParams) p) {
  const int word = GLOBAL_ID / 32 % p.row_words;
  const int panel = GLOBAL_ID / 32 / p.row_words;
  if (panel >= p.panels) return;
  const int row = panel * 32 + GLOBAL_ID % 32;
  const bool is_high = word % BITS >= LOW_BITS;
  const int width = is_high ? BITS - LOW_BITS : LOW_BITS;
  const int first_k = word / BITS * 32 + (word % BITS - (is_high ? LOW_BITS : 0)) * 32 / width;

  uint bits = 0;
  for (int i = 0; i < 32 / width && row < p.rows; ++i) {
    const int tap = (first_k + i) / p.padded_channels;
    const int channel = (first_k + i) % p.padded_channels;
    if (tap >= p.taps || channel >= p.channels) continue;
#ifdef BLOCK_CODES
    const int in_row = channel / BLOCK_CODES * BLOCK_BITS + fields[(is_high ? BLOCK_CODES : 0) + channel % BLOCK_CODES];
    const uint flips = is_high ? FLIPS >> LOW_BITS : FLIPS & ((1u << LOW_BITS) - 1u);
#else
    const int in_row = (tap * p.channels + channel) * BITS + (is_high ? LOW_BITS : 0);
    const uint flips = 0;
#endif
    bits |= (bits_at(source, row * p.row_stride + in_row, width) ^ flips) << (i % 2 * 16 + i / 2 * width);
  }
  packed[GLOBAL_ID] = bits;
}
