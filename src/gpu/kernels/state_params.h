#pragma once

struct StateParams {
  int rows;
  int columns;       // Of a row of y.
  int state_floats;  // Of one sequence.
  int has_bias;
  // Of a recurrence.
  int heads;
  int key_heads;
  int tiles_heads;
};
