// CUDA only. As attention.cl, on tensor cores, for fp16 keys and values. The warps lie DOWN the work-group's queries
// and ACROSS each tile of positions. It turns the queries itself. If it STORES, it also puts the step's new keys and
// values into the tiles that it is about to read. Work-groups that need the same one each write the same bytes.
#include "fault.cl"
#include "mma_attention_tiles.cl"
#include "rope_units.cl"

#define WARPS (GROUP_SIZE / 32)
#define DOWN (WARPS / ACROSS)
#define QUERIES (16 * DOWN)
// UNIT_LANES work-items take one head. It is a power of two, at least HEAD_UNITS.
#define HEADS_AT_ONCE (GROUP_SIZE / UNIT_LANES)
#define NO_SEQUENCE 0x7fffffff

struct Workspace {
  union {
    Tile tiles[2];
    float4 results[WARPS][16][PARTIAL_FOURS];
  };
  QueryRow queries[QUERIES];
  float query_scales[QUERIES];
  Span spans[QUERIES];
  int sequences[QUERIES];
};

// A work-group's queries, which all have one key head.
struct Queries {
  int key_head;
  int sharing;
  int first;  // Among that head's.
  int count;

  // A tile that overhangs repeats its last query.
  __device__ int row(int j) const { return (first + min(j, count - 1)) / sharing; }
  __device__ int head(int j) const { return key_head * sharing + (first + min(j, count - 1)) % sharing; }
};

// Those of the queries that belong to one sequence, and all that they see.
struct Run {
  int sequence;
  int first;
  int end;
};

// Each has a scale of its own, which keeps it within fp16.
FUNCTION void stage_queries(LOCAL Workspace& space, INPUT(Q) q, GLOBAL const float* cosines, GLOBAL const float* sines,
                            const struct AttentionParams p, const Queries queries, int local_id) {
  constexpr int kTurns = (QUERIES + HEADS_AT_ONCE - 1) / HEADS_AT_ONCE;
  constexpr int kBatch = kTurns < 4 ? kTurns : 4;
  const int unit = min(local_id % UNIT_LANES, HEAD_UNITS - 1);
  NO_UNROLL for (int turn = 0; turn < kTurns; turn += kBatch) {
    Unit batch[kBatch];
    UNROLL for (int i = 0; i < kBatch; ++i) {
      const int j = (turn + i) * HEADS_AT_ONCE + local_id / UNIT_LANES;
      batch[i] =
          load_turned(Q, q, (queries.row(j) * p.query_heads + queries.head(j)) * HEAD_SIZE, queries.row(j), 8 * unit);
    }
    UNROLL for (int i = 0; i < kBatch; ++i) {
      const int j = (turn + i) * HEADS_AT_ONCE + local_id / UNIT_LANES;
      float largest = fmax(largest_size_of(batch[i].low), largest_size_of(batch[i].high));
      UNROLL for (int distance = 1; distance < UNIT_LANES; distance *= 2) largest =
          fmax(largest, warp_xor(largest, distance));
      const float scale = half_range_scale(largest);
      if (j >= QUERIES || local_id % UNIT_LANES >= HEAD_UNITS) continue;
      space.queries[j][unit] =
          halves_of({batch[i].low * inverse_of_power(scale), batch[i].high * inverse_of_power(scale)});
      if (unit == 0) space.query_scales[j] = scale * p.scale;
    }
  }
}

// The run of the lowest sequence after the one given. Every warp finds it for itself.
FUNCTION Run next_run(LOCAL const Workspace& space, int last_sequence, int lane) {
  Run run = {NO_SEQUENCE, 0x7fffffff, 0};
  for (int j = lane; j < QUERIES; j += 32) {
    if (space.sequences[j] > last_sequence) run.sequence = min(run.sequence, space.sequences[j]);
  }
  run.sequence = warp_min(run.sequence);
  for (int j = lane; j < QUERIES; j += 32) {
    if (space.sequences[j] != run.sequence) continue;
    run.first = min(run.first, space.spans[j].first);
    run.end = max(run.end, space.spans[j].end);
  }
  return {run.sequence, warp_min(run.first), -warp_min(-run.end)};
}

FUNCTION void store_key_and_value(GLOBAL Half* head, const struct AttentionParams p, int position, int element,
                                  Unit key, Unit value, GLOBAL int* fault) {
  watch_range_f16(fault, key.low);
  watch_range_f16(fault, key.high);
  watch_range_f16(fault, value.low);
  watch_range_f16(fault, value.high);
  const int place = place_in_page(position);
  UNROLL for (int i = 0; i < 8; ++i)
      store_f16(head, key_start(place) + (element + i) * KEY_TILE, member_of(i < 4 ? key.low : key.high, i % 4));
  *(GLOBAL uint4*)(head + value_start(place) + element) = halves_of(value);
}

FUNCTION void hand_in(LOCAL float4 (*results)[PARTIAL_FOURS], const Softmax& softmax, int lane) {
  UNROLL for (int j = 0; j < 2; ++j) {
    LOCAL float4* const result = results[lane / 4 + 8 * j];
    UNROLL for (int unit = 0; unit < HEAD_UNITS; ++unit) {
      ((LOCAL uint2*)result)[4 * unit + lane % 4] = make_uint2(bits_of_float(member_of(softmax.sums[unit], 2 * j)),
                                                               bits_of_float(member_of(softmax.sums[unit], 2 * j + 1)));
    }
    float total = softmax.totals[j] + warp_xor(softmax.totals[j], 1);
    total += warp_xor(total, 2);
    if (lane % 4 == 0) result[HEAD_FOURS] = make_float4(softmax.largest[j], total, 0.0f, 0.0f);
  }
}

// Joins the warps that lie across, and writes either the result or this split's part of it.
FUNCTION void write_results(LOCAL const Workspace& space, OUTPUT(Y) y, GLOBAL float4* partials,
                            const struct AttentionParams p, const Queries queries, int split, int local_id) {
  for (int item = local_id; item < queries.count * HEAD_FOURS; item += GROUP_SIZE) {
    const int j = item / HEAD_FOURS;
    const int four = item % HEAD_FOURS;
#define result_of(slice) space.results[j / 16 * ACROSS + (slice)][j % 16]
    float largest = -INFINITY;
    UNROLL for (int slice = 0; slice < ACROSS; ++slice) largest = fmax(largest, result_of(slice)[HEAD_FOURS].x);
    float total = 0.0f;
    float4 sums = splat4(0.0f);
    UNROLL for (int slice = 0; slice < ACROSS; ++slice) {
      const float4 found = result_of(slice)[HEAD_FOURS];
      const float fading = ACROSS == 1 ? 1.0f : fast_exp2((found.x - (largest == -INFINITY ? 0.0f : largest)) * LOG2_E);
      total += fading * found.y;
      sums += fading * result_of(slice)[four];
    }
    const int query = queries.key_head * p.rows * queries.sharing + queries.first + j;
    if (p.splits == 1) {
      store4(Y, y, result_start(p, query) + 4 * four, total == 0.0f ? splat4(0.0f) : sums * (1.0f / total));
      continue;
    }
    GLOBAL float4* const partial = partials + (query * p.splits + split) * PARTIAL_FOURS;
    if (total != 0.0f) partial[four] = sums;
    if (four == 0) partial[HEAD_FOURS] = make_float4(largest, total, 0.0f, 0.0f);
  }
}

KERNEL(mma_attention, INPUT(Q) q, INPUT(K) k, INPUT(V) v, GLOBAL const float* cosines, GLOBAL const float* sines,
       GLOBAL Half* pages, GLOBAL const uchar* mask, GLOBAL const float* sinks, GLOBAL const int* ends,
       GLOBAL const float* biases, ROW_PLACES, OUTPUT(Y) y, GLOBAL float4* partials, GLOBAL int* fault,
       PARAMS(AttentionParams) p) {
  DYNAMIC_SHARED(Workspace, space);
  const int sharing = p.query_heads / p.key_heads;
  const int tiles = (p.rows * sharing + p.tile_queries - 1) / p.tile_queries;
  // The last queries see the most, so they start first. So do the first splits, which a short text alone needs.
  const int first_query = (tiles - 1 - GROUP_ID / p.key_heads % tiles) * p.tile_queries;
  const int split = GROUP_ID / p.key_heads / tiles;
  const Queries queries = {GROUP_ID % p.key_heads, sharing, first_query,
                           min(p.tile_queries, p.rows * sharing - first_query)};
  const int lane = LOCAL_ID % 32;
  const int warp_query = LOCAL_ID / 32 / ACROSS * 16;
  const int slice = LOCAL_ID / 32 % ACROSS * SLICE;

  const int own_row = queries.row(LOCAL_ID);
  const Span own_span = span_of(p, positions, ends, own_row, queries.head(LOCAL_ID));
  const int own_sequence = sequence_of(own_row);
  stage_queries(space, q, cosines, sines, p, queries, LOCAL_ID);
  if (LOCAL_ID < QUERIES) {
    space.spans[LOCAL_ID] = own_span;
    space.sequences[LOCAL_ID] = own_sequence;
  }
  group_barrier();

  Softmax softmax = {};
  UNROLL for (int j = 0; j < 2; ++j) {
    // A sink is a key whose value is zero. The first slice of the first split starts with it.
    const bool has_sink = IS_CACHED && p.has_sinks != 0 && split == 0 && slice == 0;
    softmax.largest[j] = has_sink ? sinks[queries.head(warp_query + lane / 4 + 8 * j)] : -INFINITY;
    softmax.totals[j] = has_sink && lane % 4 == 0 ? (float)(1 << WEIGHT_EXPONENT) : 0.0f;
  }

  for (Run run = next_run(space, -1, lane); run.sequence != NO_SEQUENCE; run = next_run(space, run.sequence, lane)) {
    const int first_position = (run.first / KEY_TILE + split) * KEY_TILE;
    const int stride = p.splits * KEY_TILE;
    if (first_position >= run.end) continue;
    const auto head_at = [&](int position) {
      return pages + head_start(page_of(run.sequence, position), queries.key_head);
    };
    const auto start_at = [&](int position, LOCAL Tile& tile) {
      if (position < run.end)
        start_tile(tile, head_at(position), p, place_in_page(position), run.end - position, LOCAL_ID);
      cp_async_commit();
    };
#if STORES
    for (int row = LOCAL_ID / UNIT_LANES; row < p.rows && LOCAL_ID % UNIT_LANES < HEAD_UNITS; row += HEADS_AT_ONCE) {
      const int first = (row * p.key_heads + queries.key_head) * HEAD_SIZE;
      const int element = LOCAL_ID % UNIT_LANES * 8;
      const Unit key = load_turned(K, k, first, row, element);
      const Unit value = load_unit(V, v, first + element);
      const int position = position_of(row);
      if (sequence_of(row) == run.sequence && position >= first_position && position < run.end &&
          (position - first_position) % stride < KEY_TILE)
        store_key_and_value(head_at(position), p, position, element, key, value, fault);
    }
    group_barrier();
#endif

    Span spans[2];
    float scales[2];
    UNROLL for (int j = 0; j < 2; ++j) {
      const int own = warp_query + lane / 4 + 8 * j;
      spans[j] = space.spans[own];
      spans[j].end = space.sequences[own] == run.sequence ? spans[j].end : 0;
      scales[j] = space.query_scales[own];
    }
    const int warp_end = -warp_min(-max(spans[0].end, spans[1].end));
    start_at(first_position, space.tiles[0]);
    int current = 0;
    NO_UNROLL for (int position = first_position; position < run.end; position += stride, current ^= 1) {
      start_at(position + stride, space.tiles[current ^ 1]);
      cp_async_wait<1>();
      group_barrier();
      const int start = position + slice;
      if (start < warp_end) {
        float4 scores[SLICE / 8];
        find_scores(space.queries + warp_query, space.tiles[current], slice, lane, scores);
        UNROLL for (int i = 0; i < SLICE / 8; ++i) scores[i] *= by_query(scales[0], scales[1]);
        if (ALTERS_SCORES || start < max(spans[0].first, spans[1].first) ||
            start + SLICE > min(spans[0].end, spans[1].end)) {
          UNROLL for (int i = 0; i < SLICE / 8; ++i) {
#define seen(j, column, score) \
  seen_score(p, spans[j], mask, biases, run.sequence, start + 8 * i + 2 * (lane % 4) + (column), score)
            scores[i] = make_float4(seen(0, 0, scores[i].x), seen(0, 1, scores[i].y), seen(1, 0, scores[i].z),
                                    seen(1, 1, scores[i].w));
          }
        }
        add_values(softmax, scores, space.tiles[current], slice, lane);
      }
      group_barrier();
    }
  }

  hand_in(space.results[LOCAL_ID / 32], softmax, lane);
  group_barrier();
  write_results(space, y, partials, p, queries, split, LOCAL_ID);
}
