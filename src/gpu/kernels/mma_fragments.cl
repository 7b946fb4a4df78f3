// CUDA only. A warp's tensor-core products of one chunk of the depth, with the weights decoded in registers. OPERAND
// is f16 or bf16, and a *pair* is two of them in a word. Without HAS_SM80, only sm_75's instructions are used.
//
// The weights are the instruction's left operand. Lane 4g + t holds quad g of a panel, and a quarter of the chunk: k
// from 8t to 8t + 7, as pairs 0 to 3. An instruction takes two of those pairs, and two channels of each quad as its
// rows g and g + 8. That order of k is not the instruction's, but both operands have it. For each two of its ROWS rows
// of sums, a lane supplies one row of x.
#include "operands.cl"
#include "product_output.cl"

#define WARPS (GROUP_SIZE / 32)
#define WARP_ROWS (4 * ROWS)
#define WARP_QUADS (QUADS * PANEL_QUADS)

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

// The row of the warp's tile that a lane supplies for its sums' rows `row` and `row + 1`. With this order, the rows of
// a lane's sums are neighbours, from quarter * ROWS on.
FUNCTION int supplied_row(const struct Lane lane, int row) { return lane.quad / 2 * ROWS + row + lane.quad % 2; }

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

// Pair j of the values, from words that start at the lane's first code.
FUNCTION uint4 value_pair(uint4 low, uint4 high, int j) {
#if defined(W_TABLE_LOW) && W_BITS == 4 && MANTISSA == MANTISSA_f16
  const uint4 bytes =
      make_uint4(table_pair(low.x, j), table_pair(low.y, j), table_pair(low.z, j), table_pair(low.w, j));
  return pairs_fma(masked_over(bytes, 0x00ff00ffu, pair_of_integer(1024)), same_words(pair_of_integer(1)),
                   same_words(pair_of_integer(-1024 - 128)));
#elif defined(W_TABLE_LOW) || defined(W_FLOAT8) || W_BITS > MANTISSA
  return pairs_of(value_in_planes(low, high, 2 * j), value_in_planes(low, high, 2 * j + 1));
#else
  // As in value_in_planes, a code stays at its place in a byte if that is within the mantissa.
  const int start = (int)plane_shift(2 * j, LOW_BITS);
  const int place = start % 8 + W_BITS <= MANTISSA ? start % 8 : 0;
  const int base = 1 << (MANTISSA - place);
  uint4 bits =
      masked_over(low >> (uint)(start - place), (((1u << LOW_BITS) - 1u) << place) * 0x10001u, pair_of_integer(base));
#if HIGH_BITS > 0
  const int rise = place + LOW_BITS - j * HIGH_BITS;
  const uint4 moved = rise >= 0 ? high << (uint)max(rise, 0) : high >> (uint)max(-rise, 0);
  bits = bits | (moved & (((1u << HIGH_BITS) - 1u) << (place + LOW_BITS)) * 0x10001u);
#endif
  return pairs_fma(bits, same_words(pair_of_integer(1)), same_words(pair_of_integer(-base - W_ZERO)));
#endif
}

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
  const uint inverse_divisor = ((15u - W_GROWTH) << 10) * 0x10001u;
  const uint4 divided = pairs_fma(words, same_words(inverse_divisor), same_words(0u));
  pairs.scales = EACH_WORD(low_twice, divided);
  pairs.offsets = EACH_WORD(high_twice, divided);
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

// `k` is the lane's first, and its eight weights share their levels.
FUNCTION void decode_pairs(const struct LaneWeights weights, const struct Lane lane, int k, PRIVATE uint4* pairs) {
  const struct PairLevels levels = pair_levels(weights.levels, k);
  const uint4 high = weights.words[LANE_WORDS - 1] >> plane_shift(8 * lane.quarter, HIGH_BITS);
  UNROLL for (int j = 0; j < 4; ++j) {
    const uint4 low = weights.words[j * LOW_WORDS / 4] >> plane_shift(8 * lane.quarter, LOW_BITS);
    pairs[j] = pairs_fma(value_pair(low, high, j), levels.scales, levels.offsets);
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

// `inputs` has the lane's four pairs of each row that it supplies, and `sums` are [ROWS][QUADS].
FUNCTION void multiply_chunk(PRIVATE const struct LaneWeights* weights, const struct Lane lane, int k,
                             PRIVATE const uint4* inputs, PRIVATE float4* sums) {
  UNROLL for (int q = 0; q < QUADS; ++q) {
    uint4 pairs[4];
    decode_pairs(weights[q], lane, k, pairs);
    UNROLL for (int r = 0; r < ROWS; r += 2) {
      PRIVATE float4* const even = sums + r * QUADS + q;
      multiply_pairs(pairs[0], pairs[1], inputs[r / 2].x, inputs[r / 2].y, even, even + QUADS);
      multiply_pairs(pairs[2], pairs[3], inputs[r / 2].z, inputs[r / 2].w, even, even + QUADS);
    }
  }
}

// A tile that overhangs repeats the last panel.
FUNCTION int panel_column(const struct LayerParams layer, int first_quad) {
  return weight_column(layer, min(first_quad, layer.quads - 1) & -PANEL_QUADS);
}

// `row` and `quad` are the warp's first.
FUNCTION void emit_fragments(GLOBAL const float* row_scales, PRODUCT_BUFFERS, const struct ProductParams p,
                             const struct Lane lane, int split, int row, int quad, PRIVATE float4* sums) {
  const int first_row = row + lane.quarter * ROWS;
  UNROLL for (int r = 0; r < ROWS; ++r) {
    const float scale = scale_of_sums(row_scales, p.conv, min(first_row + r, p.rows - 1));
    UNROLL for (int q = 0; q < QUADS; ++q) sums[r * QUADS + q] *= scale;
  }
  emit_tile(PASS_PRODUCT_BUFFERS, p, split, first_row, quad + lane.quad, PANEL_QUADS, sums);
}
