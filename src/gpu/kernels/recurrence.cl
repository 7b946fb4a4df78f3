// The state is a column of a head's matrix, as long as a key.
#include "states.cl"

KERNEL(recurrence, GLOBAL const float* queries, GLOBAL const float* keys, GLOBAL const float* values,
       GLOBAL const float* decays, GLOBAL const float* strengths, STATE_BUFFERS, GLOBAL float* y,
       PARAMS(StateParams) p) {
  const int column = GLOBAL_ID;
  if (column >= p.columns) return;
  const int head = column / (p.columns / p.heads);
  const int key_head = p.tiles_heads != 0 ? head % p.key_heads : head / (p.heads / p.key_heads);
  float state[STATE_SIZE];
  for (int row = 0; row < p.rows; ++row) {
    load_at_first_row(PASS_STATE_BUFFERS, p, row, column, state);
    const int key = (row * p.key_heads + key_head) * STATE_SIZE;
    const float decay = decays[row * p.heads + head];
    float recalled = 0.0f;
#if HAS_DELTA_RULE
    UNROLL for (int i = 0; i < STATE_SIZE; ++i) recalled += keys[key + i] * state[i];
#endif
    const float update = (values[row * p.columns + column] - decay * recalled) * strengths[row * p.heads + head];
    float sum = 0.0f;
    UNROLL for (int i = 0; i < STATE_SIZE; ++i) {
      state[i] = decay * state[i] + keys[key + i] * update;
      sum += queries[key + i] * state[i];
    }
    y[row * p.columns + column] = sum;
    store_at_last_row(PASS_STATE_BUFFERS, p, row, column, state);
  }
}
