#pragma once

struct AttentionParams {
  int rows;
  int query_heads;
  int key_heads;
  int pairs;  // That RoPE turns.
  int turns_neighbours;
  float scale;
  float softcap;
  int behind;  // How many positions a row sees on each side of its own.
  int ahead;
  // Without a cache, each batch entry's keys and values are one page in scratch.
  int length;
  int has_mask;
  int page_positions;
  int stores_keys;
  int has_sinks;
  int has_ends;
  int distances;  // Of the biases, or 0.
  // Above 1, these many work-groups share a query's positions, and attention_merge.cl joins what they find.
  int splits;
  int tile_queries;   // That a work-group of mma_attention.cl takes.
  int turns_queries;  // attention_store.cl does.
};
