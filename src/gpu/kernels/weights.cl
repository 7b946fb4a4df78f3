// Reads packed weights, four output channels at a time. gpu/weight_layout.h gives the layout and the W_ constants.
// A `quad` counts from the start of the buffer; `k` is a place along the padded row.
#include "layer_params.h"
#include "storage.cl"

#if W_IMAGE
#define WEIGHTS WORD_IMAGE
#define weight_texel(w, index) load_word_texel(w, index)
#else
#define WEIGHTS GLOBAL const uint4*
#define weight_texel(w, index) (w)[index]
#endif

#define PANEL_QUADS 8
#define CHUNK 32

// A weight that is divided by this is within fp16's range.
#if W_BITS == 0
#define HALF_DIVISOR 1.0f
#else
#define HALF_DIVISOR ((float)(1 << W_GROWTH))
#endif

// Where a quad's words start. The functions below take this as `column`.
FUNCTION int weight_column(const struct LayerParams layer, int quad) {
  return (quad & -PANEL_QUADS) * layer.row_words + (quad & (PANEL_QUADS - 1));
}

FUNCTION uint4 load_word(WEIGHTS w, int column, int word) { return weight_texel(w, column + word * PANEL_QUADS); }

// They multiply a row's whole sum.
FUNCTION float4 load_factors(WEIGHTS w, const struct LayerParams layer, int column) {
  return float4_of_bits(load_word(w, column, layer.row_words - 1));
}

#if W_BITS == 0

FUNCTION float4 pair_member(uint4 words, int k) {
#if W_BFLOAT
  return float4_of_bits((k & 1) != 0 ? words & 0xffff0000u : words << 16);
#else
  return (k & 1) != 0 ? high_halves(words) : low_halves(words);
#endif
}

FUNCTION float4 load_weight(WEIGHTS w, const struct LayerParams layer, int column, int k) {
#if W_NARROW
  return pair_member(load_word(w, column, k >> 1), k);
#else
  return float4_of_bits(load_word(w, column, k));
#endif
}

// The weights at k to k + 3, where k is a multiple of 4.
FUNCTION void load_weights4(WEIGHTS w, const struct LayerParams layer, int column, int k, PRIVATE float4* weights) {
#if W_NARROW
  const uint4 pairs[2] = {load_word(w, column, k >> 1), load_word(w, column, (k >> 1) + 1)};
  UNROLL for (int i = 0; i < 4; ++i) weights[i] = pair_member(pairs[i >> 1], i);
#else
  UNROLL for (int i = 0; i < 4; ++i) weights[i] = float4_of_bits(load_word(w, column, k + i));
#endif
}

#else

#define LOW_BITS (W_BITS == 8 ? 8 : W_BITS >= 4 ? 4 : 2)
#define HIGH_BITS (W_BITS - LOW_BITS)

// A weight is scale * value + offset.
struct Levels {
  float4 scale;
  float4 offset;
};

// The signed field of `bits` bits that starts at bit `shift`.
FUNCTION float4 signed_field(uint4 words, int shift, int bits) {
  const uint sign = 1u << (bits - 1);
  return to_float4((words >> (uint)shift & (2u * sign - 1u)) ^ sign) - (float)sign;
}

FUNCTION float4 unsigned_field(uint4 words, int shift, int bits) {
  return to_float4(words >> (uint)shift & ((1u << bits) - 1u));
}

FUNCTION int span_at(int k) { return W_SPAN == 0 ? 0 : (int)((uint)k / (W_SPAN == 0 ? 1u : (uint)W_SPAN)); }
#define multiple_bit(span) ((span) * W_MULTIPLE_BITS * (W_SYMMETRIC ? 1 : 2))

// The words that hold some levels, for a kernel that asks for them well before it needs them.
struct StoredLevels {
  uint4 first;
  uint4 second;
};

// Where a span's levels start among a row's, and how many words they take.
#if W_BLOCK_SPANS > 1
#define LEVELS_INDEX(span) ((span) / W_BLOCK_SPANS)
#define LEVELS_WORDS 1
#else
#define LEVELS_WORDS (W_NARROW || W_SYMMETRIC ? 1 : 2)
#define LEVELS_INDEX(span) (W_NARROW && W_SYMMETRIC ? (span) / 2 : (span) * LEVELS_WORDS)
#endif

// Those of the weight at k, which W_SPAN neighbours share.
FUNCTION struct StoredLevels fetch_levels(WEIGHTS w, const struct LayerParams layer, int column, int k) {
  const int span = span_at(k);
  const int word = layer.levels_word + (int)LEVELS_INDEX((uint)span);
  struct StoredLevels stored;
  stored.first = load_word(w, column, word);
#if W_BLOCK_SPANS > 1
  stored.second = load_word(w, column, layer.multiples_word + (multiple_bit(span) >> 5));
#else
  stored.second = LEVELS_WORDS == 2 ? load_word(w, column, word + 1) : stored.first;
#endif
  return stored;
}

FUNCTION struct Levels levels_in(const struct StoredLevels stored, int k) {
  struct Levels levels;
  levels.offset = splat4(0.0f);
#if W_BLOCK_SPANS > 1
  const int bit = multiple_bit(span_at(k)) & 31;
#if W_SYMMETRIC
  levels.scale = low_halves(stored.first) * signed_field(stored.second, bit, W_MULTIPLE_BITS);
#elif W_MULTIPLE_BITS == 8
  levels.scale = low_halves(stored.first) * signed_field(stored.second, bit, 8);
  levels.offset = high_halves(stored.first) * signed_field(stored.second, bit + 8, 8);
#else
  levels.scale = low_halves(stored.first) * unsigned_field(stored.second, bit, W_MULTIPLE_BITS);
  levels.offset = high_halves(stored.first) * unsigned_field(stored.second, bit + W_MULTIPLE_BITS, W_MULTIPLE_BITS);
#endif
#elif W_NARROW && W_SYMMETRIC
  levels.scale = low_halves(stored.first >> (uint)((span_at(k) & 1) * 16));
#elif W_NARROW
  levels.scale = low_halves(stored.first);
  levels.offset = high_halves(stored.first);
#else
  levels.scale = float4_of_bits(stored.first);
  if (!W_SYMMETRIC) levels.offset = float4_of_bits(stored.second);
#endif
  return levels;
}

FUNCTION struct Levels load_levels(WEIGHTS w, const struct LayerParams layer, int column, int k) {
  return levels_in(fetch_levels(w, layer, column, k), k);
}

// Which of a plane's words holds a chunk's code i, and where the code starts in its half of that word.
FUNCTION int plane_word(int i, int bits) { return i * bits >> 5; }
FUNCTION uint plane_shift(int i, int bits) { return (uint)((i >> 1) * bits & 15); }

FUNCTION uint4 plane_field(uint4 words, int i, int bits) {
  return words >> (uint)((i & 1) * 16) >> plane_shift(i, bits) & ((1u << bits) - 1u);
}

#ifdef W_TABLE_LOW
FUNCTION float table_value(uint code) {
  return (float)(signed char)((code < 8u ? (uint64)W_TABLE_LOW : (uint64)W_TABLE_HIGH) >> (8u * (code & 7u)));
}
#endif

// Code i of a chunk, less the zero or through the table, from the word of each plane that holds it.
FUNCTION float4 value_in_planes(uint4 low, uint4 high, int i) {
#if defined(W_FLOAT8)
  // Moved into an fp16's place, it is 256 times too small.
  const uint4 codes = plane_field(low, i, LOW_BITS);
  return low_halves((codes & 0x7fu) << 7u | (codes & 0x80u) << 8u) * 256.0f;
#elif defined(W_TABLE_LOW)
  uint4 codes = plane_field(low, i, LOW_BITS);
#if HIGH_BITS > 0
  codes = codes | plane_field(high, i, HIGH_BITS) << (uint)LOW_BITS;
#endif
  return make_float4(table_value(codes.x), table_value(codes.y), table_value(codes.z), table_value(codes.w));
#else
  // The code stays where it is, under the exponent that makes its last bit worth 1. That saves a shift, and a
  // conversion, which many GPUs do at a quarter of the rate.
  const uint shift = plane_shift(i, LOW_BITS);
  const uint base = (150u - shift) << 23;
  uint4 bits = masked_over(low >> (uint)((i & 1) * 16), ((1u << LOW_BITS) - 1u) << shift, base);
#if HIGH_BITS > 0
  bits = bits | plane_field(high, i, HIGH_BITS) << (shift + LOW_BITS);
#endif
  return float4_of_bits(bits) - (float_of_bits(base) + (float)W_ZERO);
#endif
}

// Code `four + i` of the chunk that starts at k. `four` is a multiple of 4 and i is less, so the words do not depend on
// i.
FUNCTION float4 load_value(WEIGHTS w, int column, int k, int four, int i) {
  const int chunk = (k >> 5) * W_BITS;
  const uint4 low = load_word(w, column, chunk + plane_word(four, LOW_BITS));
  const uint4 high = HIGH_BITS > 0 ? load_word(w, column, chunk + LOW_BITS + plane_word(four, HIGH_BITS)) : low;
  return value_in_planes(low, high, four + i);
}

FUNCTION float4 weight_of(const struct Levels levels, float4 value) {
  return W_SYMMETRIC ? levels.scale * value : levels.scale * value + levels.offset;
}

FUNCTION float4 load_weight(WEIGHTS w, const struct LayerParams layer, int column, int k) {
  return weight_of(load_levels(w, layer, column, k), load_value(w, column, k, k & (CHUNK - 4), k & 3));
}

FUNCTION void load_weights4(WEIGHTS w, const struct LayerParams layer, int column, int k, PRIVATE float4* weights) {
  struct Levels levels = load_levels(w, layer, column, k);
  UNROLL for (int i = 0; i < 4; ++i) {
    if (i > 0 && W_SPAN % 4 != 0) levels = load_levels(w, layer, column, k + i);
    weights[i] = weight_of(levels, load_value(w, column, k, k & (CHUNK - 4), i));
  }
}

#endif
