// Which positions a query sees, and with what scores. Only if it ALTERS_SCORES may there be a mask, a cap or biases.
#include "attention_pages.cl"

struct Span {
  int first;
  int end;
  int first_bias;  // That of position 0.
};

FUNCTION float seen_score(const struct AttentionParams p, const struct Span span, GLOBAL const uchar* mask,
                          GLOBAL const float* biases, int sequence, int position, float score) {
  if (position < span.first || position >= span.end) return -INFINITY;
  if (!ALTERS_SCORES) return score;
  if (!IS_CACHED && p.has_mask != 0 && mask[sequence * p.length + position] == 0) return -INFINITY;
  const float capped = p.softcap != 0.0f ? p.softcap * tanh(score / p.softcap) : score;
  return IS_CACHED && p.distances != 0 ? capped + biases[span.first_bias + position] : capped;
}

// `head` is the query's own.
FUNCTION struct Span span_of(const struct AttentionParams p, GLOBAL const int* positions, GLOBAL const int* ends,
                             int row, int head) {
  const int position = IS_CACHED ? position_of(row) : row % max(p.length, 1);
  struct Span span;
  span.first = max(position - p.behind, 0);
  span.end = IS_CACHED ? position + 1 : min(position + p.ahead + 1, p.length);
  if (IS_CACHED && p.has_ends != 0) span.end = ends[row];
  span.first_bias = (head + 1) * p.distances - 1 - position;
  return span;
}
