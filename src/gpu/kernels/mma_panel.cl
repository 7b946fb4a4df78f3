// CUDA only. The sums of panel_sums.cl for 1, 2 or 4 rows of coded weights, on tensor cores. Each warp is a sharer.
//
// So few rows would leave most of an instruction's eight columns idle. Here each column takes one row of one *segment*
// of the depth, whose weights share their levels, and has zeros elsewhere. So the bare codes are multiplied, as the
// subnormal fp16 numbers that one mask makes of them, and each segment's levels are applied once, to its sum. A *round*
// fills all eight columns. Lane 4g + t supplies eight elements of column g, and gets the sums of columns 2t and 2t + 1.
#include "epilogue.cl"
#include "mma_weights.cl"
#include "panel_sums.cl"

#define SEGMENT (W_SPAN % CHUNK == 0 ? CHUNK : 16)
#define ROUND (8 / ROWS * SEGMENT)
#define ROUND_CHUNKS (ROUND / CHUNK)
// A batch's loads are all under way before the first is used.
#define BATCH (ROUNDS * ROUND)
#define OWN_SEGMENTS (ROWS == 1 ? 2 : 1)

struct RoundWeights {
  uint4 words[ROUND_CHUNKS][LANE_WORDS];
  struct StoredLevels levels[OWN_SEGMENTS];
};

struct RoundInputs {
  float4 values[2];
  float4 gains[2];
};

// Where a column's segment starts in a round.
FUNCTION int segment_start(int column) { return (int)((uint)column / ROWS * SEGMENT); }

// Past the depth, they are zeros.
FUNCTION struct RoundWeights load_round(WEIGHTS w, const struct ProductParams p, const struct Lane lane, int column,
                                        int k) {
  struct RoundWeights weights;
  UNROLL for (int chunk = 0; chunk < ROUND_CHUNKS; ++chunk) {
    UNROLL for (int i = 0; i < LANE_WORDS; ++i) {
      GLOBAL const uint4* const first = w + (column + ((k >> 5) * W_BITS + lane_word(lane, i)) * PANEL_QUADS);
      weights.words[chunk][i] =
          k + chunk * CHUNK < p.depth ? load_once(first + chunk * W_BITS * PANEL_QUADS) : same_words(0u);
    }
  }
  // Two segments that start at an even one often lie in the same words, and are then loaded once.
  const int first = (k + segment_start(2 * lane.quarter)) & -(OWN_SEGMENTS * SEGMENT);
  UNROLL for (int i = 0; i < OWN_SEGMENTS; ++i) {
    const struct StoredLevels none = {};
    // Unless the second needs two words, those past the levels are still the row's.
    const bool is_stored = (LEVELS_WORDS == 2 ? first | i * SEGMENT : first) < p.depth;
    weights.levels[i] = is_stored ? fetch_levels(w, p.conv.layer, column, first | i * SEGMENT) : none;
  }
  return weights;
}

FUNCTION struct RoundInputs load_round_inputs(INPUT(X) x, GLOBAL const float* gains, const struct ProductParams p,
                                              const struct Lane lane, int k) {
  const int start = segment_start(lane.quad);
  const int first = (start & -CHUNK) + 8 * lane.quarter;
  const bool is_supplied = first >= start && first < start + SEGMENT && lane.quad % ROWS < p.rows;
  struct RoundInputs inputs;
  UNROLL for (int i = 0; i < 2; ++i) {
    const int at = k + first + 4 * i;
    const bool is_real = is_supplied && at < p.conv.channels;
    inputs.values[i] = is_real ? load4(X, x, lane.quad % ROWS * p.conv.channels + at) : splat4(0.0f);
    inputs.gains[i] = HAS_NORM && is_real ? load4_f32(gains, at) : splat4(1.0f);
  }
  return inputs;
}

// Each column has a scale of its own, which keeps it within fp16. The pairs also make up for their codes' places.
FUNCTION float narrow_column(const struct RoundInputs inputs, PRIVATE uint* pairs) {
  float4 values[2];
  UNROLL for (int i = 0; i < 2; ++i) values[i] = HAS_NORM ? inputs.values[i] * inputs.gains[i] : inputs.values[i];
  float largest = fmax(largest_size_of(values[0]), largest_size_of(values[1]));
  largest = fmax(largest, warp_xor(largest, 1));
  const float scale = half_range_scale(fmax(largest, warp_xor(largest, 2)));
  UNROLL for (int j = 0; j < 4; ++j) {
    const float4 scaled = values[j / 2] * (inverse_of_power(scale) / (float)(1 << place_of_pair(j)));
    pairs[j] = j % 2 == 0 ? half_pair(scaled.x, scaled.y) : half_pair(scaled.z, scaled.w);
  }
  return scale;
}

// What a code of 1 is taken for.
#define CODE_UNIT (HAS_PLAIN_CODES ? 1.0f / (1 << 24) : 1.0f)

FUNCTION uint4 bare_pair(PRIVATE const uint4* words, const struct Lane lane, int j) {
  const uint4 low = low_word_of(words, lane, j);
  return HAS_PLAIN_CODES ? placed_codes(low, high_word_of(words, lane), j, 0u)
                         : value_pair(low, high_word_of(words, lane), j);
}

FUNCTION uint4 unit_pair(int j) {
  return same_words(HAS_PLAIN_CODES ? 0x10001u << place_of_pair(j) : pair_of_integer(1));
}

// `sums` are of the lane's two columns.
FUNCTION void add_round(PRIVATE const struct RoundWeights* weights, const struct RoundInputs inputs,
                        const struct Lane lane, int k, int depth, PRIVATE float4* sums) {
  uint pairs[4];
  const float scale = narrow_column(inputs, pairs);
  float4 products[2] = {splat4(0.0f), splat4(0.0f)};
  float4 input_sums[2] = {splat4(0.0f), splat4(0.0f)};
  UNROLL for (int j = 0; j < 4; j += 2)
      multiply_pairs(unit_pair(j), unit_pair(j + 1), pairs[j], pairs[j + 1], input_sums, input_sums + 1);
  UNROLL for (int chunk = 0; chunk < ROUND_CHUNKS; ++chunk) {
    const bool is_own = segment_start(lane.quad) >> 5 == chunk;
    PRIVATE const uint4* const words = weights->words[chunk];
    UNROLL for (int j = 0; j < 4; j += 2) {
      multiply_pairs(bare_pair(words, lane, j), bare_pair(words, lane, j + 1), is_own ? pairs[j] : 0u,
                     is_own ? pairs[j + 1] : 0u, products, products + 1);
    }
  }
  UNROLL for (int i = 0; i < 2; ++i) {
    const int column = 2 * lane.quarter + i;
    const int start = ((k + segment_start(2 * lane.quarter)) & -(OWN_SEGMENTS * SEGMENT)) | i % OWN_SEGMENTS * SEGMENT;
    const struct Levels levels = levels_in(weights->levels[i % OWN_SEGMENTS], start);
    float4 sum = levels.scale * (products[i] - (HAS_PLAIN_CODES ? (float)W_ZERO : 0.0f) * input_sums[i].x);
    if (!W_SYMMETRIC) sum += levels.offset * input_sums[i].x;
    const float column_scale = warp_read(scale, 4 * column);
    // Past the depth, a second segment's levels are whatever follows the row's.
    if (start < depth) sums[i] += sum * column_scale;
  }
}

FUNCTION void prefetch_batch(WEIGHTS w, const struct LayerParams layer, int panel_column, int k) {
  prefetch_words(w, panel_column, (k >> 5) * W_BITS, min(((k + BATCH) >> 5) * W_BITS, layer.levels_word));
}

FUNCTION float4 with_other_lane(float4 v, int distance) {
  return v + make_float4(warp_xor(v.x, distance), warp_xor(v.y, distance), warp_xor(v.z, distance),
                         warp_xor(v.w, distance));
}

// Adds up each row's columns.
FUNCTION void hand_in(PRIVATE float4* sums, float squares, const struct Lane lane, int sharer, LOCAL float4* found) {
  if (ROWS == 1) sums[0] += sums[1];
  UNROLL for (int i = 0; i < min(ROWS, 2); ++i) {
    const float4 sum = with_other_lane(ROWS < 4 ? with_other_lane(sums[i], 1) : sums[i], 2);
    if (2 * lane.quarter < ROWS) quad_sums(found, sharer, 2 * lane.quarter + i, lane.quad) = sum * (1.0f / CODE_UNIT);
  }
  if (!HAS_NORM) return;
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    if (distance < 4 || distance >= 4 * ROWS) squares += warp_xor(squares, distance);
  }
  if (lane.quarter == 0 && lane.quad < ROWS) row_squares(found, sharer, lane.quad) = squares;
}

// The first weights are on their way while the kernel before this one still runs.
FUNCTION void sum_panel(INPUT(X) x, GLOBAL const float* gains, WEIGHTS w, const struct ProductParams p, int panel,
                        int member, LOCAL float4* found) {
  const struct LayerParams layer = p.conv.layer;
  const struct Lane lane = lane_of(member);
  const int panel_column = weight_column(layer, panel * PANEL_QUADS);
  const int stride = SHARERS * BATCH;
  int k = member / 32 * BATCH;
  struct RoundWeights weights[ROUNDS];
  UNROLL for (int i = 0; i < ROUNDS; ++i) weights[i] = load_round(w, p, lane, panel_column + lane.quad, k + i * ROUND);
  if (member == 0) prefetch_words(w, panel_column, layer.levels_word, layer.row_words);
  if (member % 32 == 0) prefetch_batch(w, layer, panel_column, k + stride);
  await_earlier_kernels();

  float4 sums[2] = {splat4(0.0f), splat4(0.0f)};
  float squares = 0.0f;
  NO_UNROLL while (k < p.depth) {
    struct RoundInputs inputs[ROUNDS];
    UNROLL for (int i = 0; i < ROUNDS; ++i) inputs[i] = load_round_inputs(x, gains, p, lane, k + i * ROUND);
    UNROLL for (int i = 0; i < ROUNDS; ++i) {
      if (HAS_NORM)
        squares += sum_of(inputs[i].values[0] * inputs[i].values[0] + inputs[i].values[1] * inputs[i].values[1]);
      add_round(weights + i, inputs[i], lane, k + i * ROUND, p.depth, sums);
    }
    k += stride;
    if (k >= p.depth) break;
    UNROLL for (int i = 0; i < ROUNDS; ++i) weights[i] =
        load_round(w, p, lane, panel_column + lane.quad, k + i * ROUND);
    if (member % 32 == 0) prefetch_batch(w, layer, panel_column, k + stride);
  }
  hand_in(sums, squares, lane, member / 32, found);
}
