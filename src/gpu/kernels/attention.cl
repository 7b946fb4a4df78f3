// A work-group attends for QUERIES queries of one key head, a block of positions at a time, and rescales its sums
// whenever it finds a larger score. For the scores, a work-item takes four positions. For the sums it takes fours of
// the head, and its share of the positions. The grid does not depend on the positions, so a new token records nothing.
#include "attention_spans.cl"

#define BLOCK (GROUP_SIZE <= 16 ? 64 : GROUP_SIZE == 32 ? 128 : 256)
#define BLOCK_FOURS (BLOCK / 4)
// COLUMNS is a power of two, at most GROUP_SIZE.
#define LANES (GROUP_SIZE / COLUMNS)
#define OWN_FOURS ((HEAD_FOURS + COLUMNS - 1) / COLUMNS)

KERNEL(attention, GLOBAL const float4* queries, INPUT(KV) pages, GLOBAL const uchar* mask, GLOBAL const float* sinks,
       GLOBAL const int* ends, GLOBAL const float* biases, ROW_PLACES, OUTPUT(Y) y, GLOBAL float4* partials,
       PARAMS(AttentionParams) p) {
  SHARED float4 weights[QUERIES][BLOCK_FOURS];
  SHARED float4 exchange[GROUP_SIZE];
  SHARED float block_largest[QUERIES];
  const int sharing = p.query_heads / p.key_heads;
  const int head_queries = p.rows * sharing;
  const int tiles = (head_queries + QUERIES - 1) / QUERIES;
  const int split = GROUP_ID % p.splits;
  const int first_query = GROUP_ID / p.splits % tiles * QUERIES;
  const int key_head = GROUP_ID / p.splits / tiles;
  const int count = min(QUERIES, head_queries - first_query);
  const int column = LOCAL_ID % COLUMNS;
  const int lane = LOCAL_ID / COLUMNS;
  // A tile that overhangs repeats its last query.
#define row_of(j) ((first_query + min(j, count - 1)) / sharing)
#define query_of(j) (key_head * head_queries + first_query + min(j, count - 1))

  float largest[QUERIES];
  float totals[QUERIES];
  float4 sums[OWN_FOURS][QUERIES];
  UNROLL for (int j = 0; j < QUERIES; ++j) {
    // A sink is a key whose value is zero. The first split starts with it.
    const bool has_sink = IS_CACHED && p.has_sinks != 0 && split == 0;
    largest[j] = has_sink ? sinks[key_head * sharing + query_of(j) % sharing] : -INFINITY;
    totals[j] = has_sink && LOCAL_ID == 0 ? 1.0f : 0.0f;
    for (int own = 0; own < OWN_FOURS; ++own) sums[own][j] = splat4(0.0f);
  }

  // The tile's queries go in runs that share a sequence.
  for (int run = 0, run_end = 0; run < count; run = run_end) {
    const int sequence = sequence_of(row_of(run));
    while (run_end < count && sequence_of(row_of(run_end)) == sequence) ++run_end;
    struct Span spans[QUERIES];
    struct Span all = {0x7fffffff, 0, 0};
    UNROLL for (int j = 0; j < QUERIES; ++j) {
      const bool is_in_run = j >= run && j < run_end;
      spans[j] = span_of(p, positions, ends, row_of(j), key_head * sharing + query_of(j) % sharing);
      spans[j].end = is_in_run ? spans[j].end : 0;
      all.first = is_in_run ? min(all.first, spans[j].first) : all.first;
      all.end = max(all.end, spans[j].end);
    }

    for (int block = (all.first / BLOCK + split) * BLOCK; block < all.end; block += p.splits * BLOCK) {
      const int head = head_start(page_of(sequence, block), key_head);
      const int place = place_in_page(block);
      const int length = min(all.end - block, BLOCK);
      const int fours = (length + 3) / 4;

      // The last four may hold what was never written. Its scores are dropped, and its values are never read.
      for (int four = LOCAL_ID; four < fours; four += GROUP_SIZE) {
        const int keys = head + key_start(place + 4 * four);
        float4 scores[QUERIES];
        UNROLL for (int j = 0; j < QUERIES; ++j) scores[j] = splat4(0.0f);
        for (int element = 0; element < HEAD_SIZE; element += 4) {
          float4 parts[QUERIES];
          UNROLL for (int j = 0; j < QUERIES; ++j) parts[j] = splat4(0.0f);
          UNROLL for (int i = 0; i < 4; ++i) {
            if (HEAD_SIZE % 4 != 0 && element + i >= HEAD_SIZE) break;
            const float4 key = load4(KV, pages, keys + (element + i) * KEY_TILE);
            UNROLL for (int j = 0; j < QUERIES; ++j) parts[j] +=
                member_of(queries[query_of(j) * HEAD_FOURS + element / 4], i) * key;
          }
          UNROLL for (int j = 0; j < QUERIES; ++j) scores[j] += parts[j];
        }
        UNROLL for (int j = 0; j < QUERIES; ++j) {
#define seen(i, score) seen_score(p, spans[j], mask, biases, sequence, block + 4 * four + (i), score)
          weights[j][four] =
              make_float4(seen(0, scores[j].x), seen(1, scores[j].y), seen(2, scores[j].z), seen(3, scores[j].w));
        }
      }
      group_barrier();

      for (int j = LOCAL_ID; j < QUERIES; j += GROUP_SIZE) {
        float found = -INFINITY;
        for (int four = 0; four < fours; ++four) found = fmax(found, largest_of(weights[j][four]));
        block_largest[j] = found;
      }
      group_barrier();

      UNROLL for (int j = 0; j < QUERIES; ++j) {
        const float raised = fmax(largest[j], block_largest[j]);
        const float shift = raised == -INFINITY ? 0.0f : raised;
        const float fading = exp(largest[j] - shift);
        largest[j] = raised;
        totals[j] *= fading;
        for (int own = 0; own < OWN_FOURS; ++own) sums[own][j] *= fading;
        for (int four = LOCAL_ID; four < fours; four += GROUP_SIZE) {
          const float4 shares = exp4(weights[j][four] - shift);
          weights[j][four] = shares;
          totals[j] += sum_of(shares);
        }
      }
      group_barrier();

      for (int own = 0; own < OWN_FOURS; ++own) {
        const int values = head + value_start(place) + 4 * min(own * COLUMNS + column, HEAD_FOURS - 1);
        float4 parts[QUERIES];
        UNROLL for (int j = 0; j < QUERIES; ++j) parts[j] = splat4(0.0f);
        for (int i = lane; i < length; i += LANES) {
          const float4 value = load4(KV, pages, values + i * VALUE_STRIDE);
          UNROLL for (int j = 0; j < QUERIES; ++j) parts[j] += ((LOCAL const float*)weights[j])[i] * value;
        }
        UNROLL for (int j = 0; j < QUERIES; ++j) sums[own][j] += parts[j];
      }
      group_barrier();
    }
  }

  // Each query's totals and sums are gathered from the work-items that hold parts of them.
  LOCAL float* const total_parts = (LOCAL float*)weights;
  UNROLL for (int j = 0; j < QUERIES; ++j) {
    if (LOCAL_ID < BLOCK_FOURS) total_parts[j * BLOCK + LOCAL_ID] = totals[j];
  }
  UNROLL for (int j = 0; j < QUERIES; ++j) {
    exchange[LOCAL_ID] = sums[0][j];
    group_barrier();
    if (lane == 0 && j < count) {
      float total = 0.0f;
      for (int i = 0; i < min(GROUP_SIZE, BLOCK_FOURS); ++i) total += total_parts[j * BLOCK + i];
      // With several lanes, a work-item has only one four.
      for (int other = 1; other < LANES; ++other) sums[0][j] += exchange[other * COLUMNS + column];
      const int partial = (query_of(j) * p.splits + split) * PARTIAL_FOURS;
      if (p.splits > 1 && column == 0) partials[partial + HEAD_FOURS] = make_float4(largest[j], total, 0.0f, 0.0f);
      for (int own = 0, four = column; four < HEAD_FOURS; ++own, four += COLUMNS) {
        if (p.splits > 1) {
          partials[partial + four] = sums[own][j];
        } else {
          const float4 result = total == 0.0f ? splat4(0.0f) : sums[own][j] / total;
          store_in_row(Y, y, result_start(p, query_of(j)) + 4 * four, HEAD_SIZE - 4 * four, result);
        }
      }
    }
    group_barrier();
  }
}
