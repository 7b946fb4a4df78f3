// Joins the splits of one query. COLUMNS work-items lie across its fours, and LANES of them share each four's splits. A
// split with no weight may have left its sums unwritten.
#include "attention_pages.cl"

#define LANES (GROUP_SIZE / COLUMNS)
#define BATCH 4

struct Partial {
  float4 sums;
  float largest;
  float total;
};

FUNCTION struct Partial no_partial() {
  const struct Partial none = {splat4(0.0f), -INFINITY, 0.0f};
  return none;
}

FUNCTION struct Partial partial_of(float4 sums, float4 found) {
  const struct Partial partial = {sums, found.x, found.y};
  return partial;
}

FUNCTION struct Partial merged(const struct Partial a, const struct Partial b) {
  if (b.total == 0.0f) return a;
  const float largest = fmax(a.largest, b.largest);
  const float a_fading = exp(a.largest - largest);
  const float b_fading = exp(b.largest - largest);
  const struct Partial both = {a.sums * a_fading + b.sums * b_fading, largest, a.total * a_fading + b.total * b_fading};
  return both;
}

KERNEL(attention_merge, GLOBAL const float4* partials, OUTPUT(Y) y, PARAMS(AttentionParams) p) {
  SHARED float4 exchange[GROUP_SIZE][2];
  GLOBAL const float4* const splits = partials + GROUP_ID * p.splits * PARTIAL_FOURS;
  const int lane = LOCAL_ID / COLUMNS;
  for (int first_four = 0; first_four < HEAD_FOURS; first_four += COLUMNS) {
    const int four = first_four + LOCAL_ID % COLUMNS;
    struct Partial all = no_partial();
    for (int first = lane; first < p.splits; first += BATCH * LANES) {
      struct Partial batch[BATCH];
      UNROLL for (int i = 0; i < BATCH; ++i) {
        GLOBAL const float4* const split = splits + min(first + i * LANES, p.splits - 1) * PARTIAL_FOURS;
        batch[i] = partial_of(split[min(four, HEAD_FOURS - 1)], split[HEAD_FOURS]);
      }
      UNROLL for (int i = 0; i < BATCH; ++i) {
        if (first + i * LANES < p.splits) all = merged(all, batch[i]);
      }
    }
    exchange[LOCAL_ID][0] = all.sums;
    exchange[LOCAL_ID][1] = make_float4(all.largest, all.total, 0.0f, 0.0f);
    group_barrier();
    if (lane == 0 && four < HEAD_FOURS) {
      for (int other = LOCAL_ID + COLUMNS; other < GROUP_SIZE; other += COLUMNS)
        all = merged(all, partial_of(exchange[other][0], exchange[other][1]));
      const float4 result = all.total == 0.0f ? splat4(0.0f) : all.sums / all.total;
      store_in_row(Y, y, result_start(p, GROUP_ID) + 4 * four, HEAD_SIZE - 4 * four, result);
    }
    group_barrier();
  }
}
