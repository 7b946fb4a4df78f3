// CUDA only. A warp's tensor-core products of one chunk of the depth, with the weights decoded in registers. OPERAND
// is f16 or bf16, and a *pair* is two of them in a word. Without HAS_SM80, only sm_75's instructions are used.
//
// The weights are the instruction's left operand. Lane 4g + t holds quad g of a panel, and a quarter of the chunk: k
// from 8t to 8t + 7, as pairs 0 to 3. An instruction takes two of those pairs, and two channels of each quad as its
// rows g and g + 8. That order of k is not the instruction's, but both operands have it.
#include "operands.cl"

#define MANTISSA_f16 10
#define MANTISSA_bf16 7
#define MANTISSA PASTE(MANTISSA_, OPERAND)
#define pair_of_f16 half_pair
#define pair_of_bf16 bfloat_pair
#define pair_of PASTE(pair_of_, OPERAND)
#define pair_fma PASTE(fma_, OPERAND)

struct Lane {
  int quad;     // g
  int quarter;  // t
};

FUNCTION struct Lane lane_of(int local_id) {
  const struct Lane lane = {local_id % 32 / 4, local_id % 4};
  return lane;
}

// A lane's words of a chunk are LOW_WORDS neighbours, and then that of the high plane if there is one.
#if W_BITS == 0
#define CHUNK_WORDS 16
#define LOW_WORDS 4
#define LANE_WORDS 4
#else
#define CHUNK_WORDS W_BITS
#define LOW_WORDS (W_BITS == 8 ? 2 : 1)
#define LANE_WORDS (LOW_WORDS + (HIGH_BITS > 0 ? 1 : 0))
#endif

FUNCTION int lane_word(const struct Lane lane, int i) {
#if W_BITS == 0
  return lane.quarter * LOW_WORDS + i;
#else
  return i < LOW_WORDS ? plane_word(8 * lane.quarter, LOW_BITS) + i
                       : LOW_BITS + plane_word(8 * lane.quarter, HIGH_BITS);
#endif
}

// Codes fill whole chunks, but floats stop at the depth.
FUNCTION bool is_stored_word(const struct LayerParams layer, int word) {
  return W_BITS > 0 || word < layer.levels_word;
}

// Some of a panel's words, into the level-2 cache.
FUNCTION void prefetch_words(WEIGHTS w, int panel_column, int first, int end) {
  if (first < end) prefetch_bytes(w + panel_column + first * PANEL_QUADS, (end - first) * PANEL_QUADS * 16);
}

struct LaneWeights {
  uint4 words[LANE_WORDS];
#if W_BITS > 0
  struct StoredLevels levels;
#endif
};

FUNCTION uint4 same_words(uint word) { return make_uint4(word, word, word, word); }

#if W_BITS == 0

FUNCTION void decode_pairs(const struct LaneWeights weights, const struct Lane lane, int k, PRIVATE uint4* pairs) {
  UNROLL for (int j = 0; j < 4; ++j) pairs[j] = weights.words[j];
}

#else

FUNCTION uint4 pairs_of(float4 low, float4 high) {
  return make_uint4(pair_of(low.x, high.x), pair_of(low.y, high.y), pair_of(low.z, high.z), pair_of(low.w, high.w));
}

FUNCTION uint4 pairs_fma(uint4 a, uint4 b, uint4 c) {
  return make_uint4(pair_fma(a.x, b.x, c.x), pair_fma(a.y, b.y, c.y), pair_fma(a.z, b.z, c.z), pair_fma(a.w, b.w, c.w));
}

// Two of an integer that an operand holds exactly. Unlike a conversion, it is worked out by the compiler.
FUNCTION uint pair_of_integer(int value) {
  const uint magnitude =
      bits_of_float((float)(value < 0 ? -value : value)) - (MANTISSA == MANTISSA_f16 ? 112u << 23 : 0u);
  return ((value < 0 ? 0x8000u : 0u) | magnitude >> (23 - MANTISSA)) * 0x10001u;
}

#if defined(W_TABLE_LOW) && W_BITS == 4

// The table's entries for the four codes in a word's low half, as bytes that are 128 too large.
FUNCTION uint table_bytes(uint codes) {
  const uint64 low = (uint64)W_TABLE_LOW ^ 0x8080808080808080ull;
  const uint64 high = (uint64)W_TABLE_HIGH ^ 0x8080808080808080ull;
  const uint if_low = __byte_perm((uint)low, (uint)(low >> 32), codes);
  const uint if_high = __byte_perm((uint)high, (uint)(high >> 32), codes);
  return __byte_perm(if_low, if_high, and_or(codes >> 1, 0x4444u, 0x3210u));
}

// Those of pair j, in the low byte of each half.
FUNCTION uint table_pair(uint word, int j) {
  return __byte_perm(table_bytes(word), table_bytes(word >> 16), 0x400u + 0x101u * (uint)j);
}

#endif

#if defined(W_TABLE_LOW) || defined(W_FLOAT8) || W_BITS > MANTISSA
#define HAS_PLAIN_CODES 0
#else
#define HAS_PLAIN_CODES 1
#endif

// As in value_in_planes, a code stays at its place in a byte if that is within the mantissa.
FUNCTION int place_of_pair(int j) {
  const int place = (int)plane_shift(2 * j, LOW_BITS) % 8;
  return HAS_PLAIN_CODES && place + W_BITS <= MANTISSA ? place : 0;
}

// Pair j of the codes at that place, over the bits of `base`. The words start at the lane's first code.
FUNCTION uint4 placed_codes(uint4 low, uint4 high, int j, uint base) {
  const int place = place_of_pair(j);
  const uint4 bits = masked_over(low >> (plane_shift(2 * j, LOW_BITS) - (uint)place),
                                 (((1u << LOW_BITS) - 1u) << place) * 0x10001u, base);
  if (HIGH_BITS == 0) return bits;
  const int rise = place + LOW_BITS - j * HIGH_BITS;
  const uint4 moved = rise >= 0 ? high << (uint)max(rise, 0) : high >> (uint)max(-rise, 0);
  return bits | (moved & (((1u << HIGH_BITS) - 1u) << (place + LOW_BITS)) * 0x10001u);
}

// Pair j of the values, from the same words.
FUNCTION uint4 value_pair(uint4 low, uint4 high, int j) {
#if HAS_PLAIN_CODES
  const int base = 1 << (MANTISSA - place_of_pair(j));
  return pairs_fma(placed_codes(low, high, j, pair_of_integer(base)), same_words(pair_of_integer(1)),
                   same_words(pair_of_integer(-base - W_ZERO)));
#elif defined(W_TABLE_LOW) && W_BITS == 4 && MANTISSA == MANTISSA_f16
  const uint4 bytes =
      make_uint4(table_pair(low.x, j), table_pair(low.y, j), table_pair(low.z, j), table_pair(low.w, j));
  return pairs_fma(masked_over(bytes, 0x00ff00ffu, pair_of_integer(1024)), same_words(pair_of_integer(1)),
                   same_words(pair_of_integer(-1024 - 128)));
#else
  return pairs_of(value_in_planes(low, high, 2 * j), value_in_planes(low, high, 2 * j + 1));
#endif
}

// Two of 2^-n in fp16, where it may be subnormal.
FUNCTION uint pair_of_inverse_power(int n) { return (n < 15 ? (15u - n) << 10 : 1u << (24 - n)) * 0x10001u; }

// Each is a pair of the same number, over WEIGHT_DIVISOR.
struct PairLevels {
  uint4 scales;
  uint4 offsets;
};

#define EACH_WORD(function, v) make_uint4(function((v).x), function((v).y), function((v).z), function((v).w))

FUNCTION struct PairLevels pair_levels(const struct StoredLevels stored, int k) {
  struct PairLevels pairs;
#if MANTISSA == MANTISSA_f16 && W_NARROW && W_BLOCK_SPANS == 1
  // They are fp16 already.
  const uint4 words = W_SYMMETRIC ? stored.first >> (uint)((span_at(k) & 1) * 16) : stored.first;
  const uint4 divided = pairs_fma(words, same_words(pair_of_inverse_power(W_GROWTH)), same_words(0u));
  pairs.scales = EACH_WORD(low_twice, divided);
  pairs.offsets = EACH_WORD(high_twice, divided);
#elif MANTISSA == MANTISSA_f16 && W_MULTIPLE_BITS == 8
  // The signed bytes become 1152 + multiple, and then the multiple over the divisor. Both are exact.
  const uint first_byte = (uint)(multiple_bit(span_at(k)) & 31) / 8u;
  const uint selector = 0x4140u + 0x101u * first_byte - (W_SYMMETRIC ? 0x100u : 0u);
#define under_1024(word) __byte_perm((word) ^ 0x80808080u, 0x64u, selector)
  const uint inverse = pair_of_inverse_power(W_GROWTH);
  const uint4 multiples = pairs_fma(EACH_WORD(under_1024, stored.second), same_words(inverse),
                                    same_words(pair_of_integer(-1152) - (W_GROWTH << 10) * 0x10001u));
  const uint4 levels = pairs_fma(multiples, stored.first, same_words(0u));
  pairs.scales = EACH_WORD(low_twice, levels);
  pairs.offsets = EACH_WORD(high_twice, levels);
#else
  const struct Levels levels = levels_in(stored, k);
  const float4 scale = levels.scale * (1.0f / WEIGHT_DIVISOR);
  const float4 offset = levels.offset * (1.0f / WEIGHT_DIVISOR);
  pairs.scales = pairs_of(scale, scale);
  pairs.offsets = pairs_of(offset, offset);
#endif
  if (W_SYMMETRIC) pairs.offsets = same_words(0u);
  return pairs;
}

// The low and the high word that hold pair j, from the lane's first code on.
FUNCTION uint4 low_word_of(PRIVATE const uint4* words, const struct Lane lane, int j) {
  return words[j * LOW_WORDS / 4] >> plane_shift(8 * lane.quarter, LOW_BITS);
}
FUNCTION uint4 high_word_of(PRIVATE const uint4* words, const struct Lane lane) {
  return words[LANE_WORDS - 1] >> plane_shift(8 * lane.quarter, HIGH_BITS);
}

// `k` is the lane's first, and its eight weights share their levels.
FUNCTION void decode_pairs(const struct LaneWeights weights, const struct Lane lane, int k, PRIVATE uint4* pairs) {
  const struct PairLevels levels = pair_levels(weights.levels, k);
  UNROLL for (int j = 0; j < 4; ++j) {
    const uint4 values = value_pair(low_word_of(weights.words, lane, j), high_word_of(weights.words, lane), j);
    pairs[j] = pairs_fma(values, levels.scales, levels.offsets);
  }
}

#endif

// Adds the products of two pairs to two rows of sums.
FUNCTION void multiply_pairs(uint4 first, uint4 second, uint x_first, uint x_second, PRIVATE float4* even,
                             PRIVATE float4* odd) {
#if HAS_SM80
  PASTE(mma_k16_, OPERAND)(even->x, odd->x, even->y, odd->y, first.x, first.y, second.x, second.y, x_first, x_second);
  PASTE(mma_k16_, OPERAND)(even->z, odd->z, even->w, odd->w, first.z, first.w, second.z, second.w, x_first, x_second);
#else
  mma_k8_f16(even->x, odd->x, even->y, odd->y, first.x, first.y, x_first);
  mma_k8_f16(even->z, odd->z, even->w, odd->w, first.z, first.w, x_first);
  mma_k8_f16(even->x, odd->x, even->y, odd->y, second.x, second.y, x_second);
  mma_k8_f16(even->z, odd->z, even->w, odd->w, second.z, second.w, x_second);
#endif
}
