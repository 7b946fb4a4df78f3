// CUDA only. One panel's weights for a *stage*, which is 64 of the depth, on their way through shared memory. If x
// IS_TILED, its order along k suits mma_weights.cl. Otherwise lane 4g + t must decode weights 2t and 2t + 1 of each
// eight.
#include "mma_weights.cl"

#define STAGE (2 * CHUNK)

// They make a short row of their own: [weights][levels][multiples].
#define STAGED_WEIGHTS (2 * CHUNK_WORDS)
#if W_BITS == 0
#define STAGED_LEVELS 0
#define STAGED_MULTIPLES 0
#else
#define LAST_SPAN (W_SPAN == 0 ? 0 : (STAGE - 1) / (W_SPAN == 0 ? 1 : W_SPAN))
#define STAGED_LEVELS (LEVELS_INDEX(LAST_SPAN) + LEVELS_WORDS)
#define STAGED_MULTIPLES (W_BLOCK_SPANS > 1 ? multiple_bit(LAST_SPAN) / 32 + 1 : 0)
#endif
#define STAGED_TEXELS ((STAGED_WEIGHTS + STAGED_LEVELS + STAGED_MULTIPLES) * PANEL_QUADS)

// A quad's four lanes may read four words. This puts those in different banks.
FUNCTION int staged_texel(int word, int quad) {
  const int lane_step = IS_TILED ? LOW_WORDS : 1;
  const bool is_spread = word < STAGED_WEIGHTS && (IS_TILED || W_BITS == 0);
  return word * PANEL_QUADS + (is_spread ? quad ^ word / lane_step % 4 * 2 : quad);
}

// `Count` words of a panel, from `first` on, to the stage's word `target`. From `end` on they are zeros.
template <int Count>
FUNCTION void copy_words(LOCAL uint4* stage, int target, GLOBAL const uint4* panel, int first, int end, int lane) {
  UNROLL for (int turn = 0; turn < (Count + 3) / 4; ++turn) {
    const int word = 4 * turn + lane / PANEL_QUADS;
    if (Count % 4 != 0 && word >= Count) break;
    cp_async_or_zeros(stage + staged_texel(target + word, lane % PANEL_QUADS),
                      panel + (uint)(first * PANEL_QUADS + lane) + 32 * turn, first + word < end);
  }
}

FUNCTION void copy_panel(LOCAL uint4* stage, GLOBAL const uint4* panel, const struct LayerParams layer, int k,
                         int lane) {
  copy_words<STAGED_WEIGHTS>(stage, 0, panel, (k >> 5) * CHUNK_WORDS, layer.levels_word, lane);
#if W_BITS > 0
  copy_words<STAGED_LEVELS>(stage, STAGED_WEIGHTS, panel, layer.levels_word + LEVELS_INDEX((uint)span_at(k)),
                            layer.multiples_word, lane);
  copy_words<STAGED_MULTIPLES>(stage, STAGED_WEIGHTS + STAGED_LEVELS, panel,
                               layer.multiples_word + (multiple_bit(span_at(k)) >> 5), layer.row_words - 1, lane);
#endif
}

// The lane's four pairs of the chunk that starts `offset` into the stage of `k`.
FUNCTION void decode_chunk(LOCAL const uint4* stage, const struct Lane lane, int k, int offset, PRIVATE uint4* pairs) {
#define staged_word(word) stage[staged_texel(offset / CHUNK * CHUNK_WORDS + (word), lane.quad)]
  const struct LayerParams staged = {0, STAGED_WEIGHTS, STAGED_WEIGHTS + STAGED_LEVELS};
#if IS_TILED
  const int first = offset + 8 * (lane.quarter & 3);
  struct LaneWeights weights;
  UNROLL for (int i = 0; i < LANE_WORDS; ++i) weights.words[i] = staged_word(lane_word(lane, i));
#if W_BITS > 0
  weights.levels = fetch_levels(stage, staged, lane.quad, first);
#endif
  decode_pairs(weights, lane, (k & -STAGE) | first, pairs);
#elif W_BITS == 0
  UNROLL for (int j = 0; j < 4; ++j) pairs[j] = staged_word(4 * j + lane.quarter);
#else
  struct PairLevels levels;
  UNROLL for (int j = 0; j < 4; ++j) {
    const int first = offset + 8 * j;
    if (j == 0 || (j == 2 && W_SPAN == 16))
      levels = pair_levels(fetch_levels(stage, staged, lane.quad, first), (k & -STAGE) | first);
    const int code = 8 * j + 2 * (lane.quarter & 3);
    const uint4 low = staged_word(plane_word(LOW_BITS == 8 ? code : 8 * j, LOW_BITS)) >> plane_shift(code, LOW_BITS);
    const uint4 high =
        HIGH_BITS > 0 ? staged_word(LOW_BITS + plane_word(8 * j, HIGH_BITS)) >> plane_shift(code, HIGH_BITS) : low;
    pairs[j] = pairs_fma(value_pair(low, high, 0), levels.scales, levels.offsets);
  }
#endif
}
