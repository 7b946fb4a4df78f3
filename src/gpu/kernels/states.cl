// A work-item carries one column of the output through all the rows, with its STATE_SIZE floats of state in private
// memory. In a sequence's page they lie a row of columns apart, so that neighbours read neighbours.
#include "state_params.h"

#define STATE_BUFFERS \
  GLOBAL const int *positions, GLOBAL const int *sequences, GLOBAL const int *page_table, GLOBAL float *pages
#define PASS_STATE_BUFFERS positions, sequences, page_table, pages
#define stored_state(row, i) pages[page_table[page_table[sequences[row]]] * p.state_floats + (i) * p.columns + column]

FUNCTION void load_at_first_row(STATE_BUFFERS, const struct StateParams p, int row, int column, PRIVATE float* state) {
  if (row > 0 && sequences[row - 1] == sequences[row]) return;
  UNROLL for (int i = 0; i < STATE_SIZE; ++i) state[i] = positions[row] == 0 ? 0.0f : stored_state(row, i);
}

FUNCTION void store_at_last_row(STATE_BUFFERS, const struct StateParams p, int row, int column,
                                PRIVATE const float* state) {
  if (row + 1 < p.rows && sequences[row + 1] == sequences[row]) return;
  UNROLL for (int i = 0; i < STATE_SIZE; ++i) stored_state(row, i) = state[i];
}
