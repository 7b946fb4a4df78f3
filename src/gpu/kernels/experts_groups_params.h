#pragma once

#define MOST_SORTED_EXPERTS 1024

// The choices are sorted into *slots*, where each expert's fill whole tiles of rows.
struct ExpertsGroupsParams {
  int choices;
  int choices_per_row;
  int experts;
  int outputs;
  int tile_rows;
  int tiles;  // The most that there can be.
  int has_bias;
};
