#pragma once

#define TRANSPOSE_SIDE 32

// Of each input matrix.
struct TransposeParams {
  int rows;
  int columns;
};
