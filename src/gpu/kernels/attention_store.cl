// Turns queries and keys by RoPE, and puts each row's keys and values into their pages. A work-item moves one element
// of a query head, or of a key head and its value.
#include "attention_pages.cl"
#include "fault.cl"

// The element that RoPE mixes into this one, and with what factors.
struct Turn {
  int partner;
  float own;
  float other;
};

FUNCTION struct Turn turn_of(const struct AttentionParams p, GLOBAL const float* cosines, GLOBAL const float* sines,
                             int row, int element) {
  const bool is_second = p.turns_neighbours != 0 ? (element & 1) != 0 : element >= p.pairs;
  const int distance = p.turns_neighbours != 0 ? 1 : p.pairs;
  const int angle = row * p.pairs + (p.turns_neighbours != 0 ? element / 2 : element % p.pairs);
  const struct Turn turn = {is_second ? element - distance : element + distance, cosines[angle],
                            is_second ? sines[angle] : -sines[angle]};
  return turn;
}

KERNEL(attention_store, INPUT(Q) q, INPUT(K) k, INPUT(V) v, GLOBAL const float* cosines, GLOBAL const float* sines,
       GLOBAL const uchar* mask, ROW_PLACES, GLOBAL float* queries, OUTPUT(KV) pages, GLOBAL int* fault,
       PARAMS(AttentionParams) p) {
  const int element = GLOBAL_ID % (HEAD_FOURS * 4);
  const int first_head = p.turns_queries != 0 ? 0 : p.query_heads;
  const int heads = p.query_heads + p.stores_keys * p.key_heads - first_head;
  const int head = first_head + GLOBAL_ID / (HEAD_FOURS * 4) % heads;
  const int row = GLOBAL_ID / (HEAD_FOURS * 4) / heads;
  if (row >= p.rows || element >= HEAD_SIZE) return;
  const bool is_query = head < p.query_heads;
  const int key_head = head - p.query_heads;
  const int first = (is_query ? row * p.query_heads + head : row * p.key_heads + key_head) * HEAD_SIZE;
#define load_element(i) (is_query ? load(Q, q, first + (i)) : load(K, k, first + (i)))

  float turned = load_element(element);
  if (element < 2 * p.pairs) {
    const struct Turn turn = turn_of(p, cosines, sines, row, element);
    turned = turned * turn.own + load_element(turn.partner) * turn.other;
  }
  if (is_query) {
    queries[query_number(p, row, head) * HEAD_FOURS * 4 + element] = turned * p.scale;
    return;
  }
  const int position = position_of(row);
  const int start = head_start(page_of(sequence_of(row), position), key_head);
  const bool is_masked = !IS_CACHED && p.has_mask != 0 && mask[row] == 0;
  const float value = is_masked ? 0.0f : load(V, v, first + element);
  watch_range(KV, fault, make_float4(is_masked ? 0.0f : turned, value, 0.0f, 0.0f));
  store(KV, pages, start + key_start(place_in_page(position)) + element * KEY_TILE, turned);
  store(KV, pages, start + value_start(place_in_page(position)) + element, value);
}
