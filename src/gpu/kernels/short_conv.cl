// The state is a channel's last inputs, the oldest first.
#include "states.cl"

KERNEL(short_conv, GLOBAL const float* x, GLOBAL const float* filters, GLOBAL const float* bias, STATE_BUFFERS,
       GLOBAL float* y, PARAMS(StateParams) p) {
  const int column = GLOBAL_ID;
  if (column >= p.columns) return;
  float state[STATE_SIZE];
  for (int row = 0; row < p.rows; ++row) {
    load_at_first_row(PASS_STATE_BUFFERS, p, row, column, state);
    const float fresh = x[row * p.columns + column];
    float sum = p.has_bias != 0 ? bias[column] : 0.0f;
    UNROLL for (int i = 0; i < STATE_SIZE; ++i) sum += state[i] * filters[i * p.columns + column];
    y[row * p.columns + column] = sum + fresh * filters[STATE_SIZE * p.columns + column];
    UNROLL for (int i = 1; i < STATE_SIZE; ++i) state[i - 1] = state[i];
    state[STATE_SIZE - 1] = fresh;
    store_at_last_row(PASS_STATE_BUFFERS, p, row, column, state);
  }
}
