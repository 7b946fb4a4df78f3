// Pages of keys and values in the storage KV, as plan/kv_cache.h lays out one layer's. With IS_CACHED they are the KV
// cache's, and each row names its sequence and position.
#include "attention_params.h"
#include "storage.cl"

#define KEY_TILE 64
#define VALUE_STRIDE ((HEAD_SIZE + 15) / 16 * 16)
#define HEAD_FOURS ((HEAD_SIZE + 3) / 4)

#define ROW_PLACES GLOBAL const int *positions, GLOBAL const int *sequences, GLOBAL const int *page_table

#if IS_CACHED
#define PAGE_POSITIONS 256
#define sequence_of(row) sequences[row]
#define position_of(row) positions[row]
#define page_of(sequence, position) page_table[page_table[sequence] + (position) / PAGE_POSITIONS]
#define place_in_page(position) ((position) % PAGE_POSITIONS)
#else
#define PAGE_POSITIONS p.page_positions
#define sequence_of(row) ((row) / p.length)
#define position_of(row) ((row) % p.length)
#define page_of(sequence, position) (sequence)
#define place_in_page(position) (position)
#endif

// Where a head starts in a page, and from there a position's first element. A key's elements are KEY_TILE apart.
#define head_start(page, head) (((page) * p.key_heads + (head)) * PAGE_POSITIONS * (HEAD_SIZE + VALUE_STRIDE))
#define key_start(place) ((place) / KEY_TILE * HEAD_SIZE * KEY_TILE + (place) % KEY_TILE)
#define value_start(place) (PAGE_POSITIONS * HEAD_SIZE + (place) * VALUE_STRIDE)

// The turned and scaled queries are [key head][row][the query heads that share it][HEAD_FOURS * 4].
FUNCTION int query_number(const struct AttentionParams p, int row, int head) {
  const int sharing = p.query_heads / p.key_heads;
  return (head / sharing * p.rows + row) * sharing + head % sharing;
}

// Where that query's result starts in y.
FUNCTION int result_start(const struct AttentionParams p, int query) {
  const int sharing = p.query_heads / p.key_heads;
  const int row = query / sharing % p.rows;
  return (row * p.query_heads + query / sharing / p.rows * sharing + query % sharing) * HEAD_SIZE;
}

// What a split leaves for each query: its sums, and then a four with its largest score and its total weight.
#define PARTIAL_FOURS (HEAD_FOURS + 1)
