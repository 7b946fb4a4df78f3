// Joins the splits of attention.cl. A work-item makes four elements of one query's result.
#include "attention_pages.cl"

KERNEL(attention_merge, GLOBAL const float4* partials, OUTPUT(Y) y, PARAMS(AttentionParams) p) {
  const int query = GLOBAL_ID / HEAD_FOURS;
  const int four = GLOBAL_ID % HEAD_FOURS;
  if (query >= p.rows * p.query_heads) return;
  GLOBAL const float4* const splits = partials + query * p.splits * PARTIAL_FOURS;
  float largest = -INFINITY;
  for (int i = 0; i < p.splits; ++i) largest = fmax(largest, splits[i * PARTIAL_FOURS + HEAD_FOURS].x);
  float total = 0.0f;
  float4 sums = splat4(0.0f);
  for (int i = 0; i < p.splits; ++i) {
    const float4 found = splits[i * PARTIAL_FOURS + HEAD_FOURS];
    const float fading = exp(found.x - (largest == -INFINITY ? 0.0f : largest));
    total += fading * found.y;
    sums += fading * splits[i * PARTIAL_FOURS + four];
  }
  const float4 result = total == 0.0f ? splat4(0.0f) : sums / total;
  store_in_row(Y, y, result_start(p, query) + 4 * four, HEAD_SIZE - 4 * four, result);
}
