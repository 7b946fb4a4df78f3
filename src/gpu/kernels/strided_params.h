#pragma once

#define STRIDED_AXES 8
#define STRIDED_ARRAYS 4

// Several arrays of one shape, walked together. The innermost axis comes first, and array 0 is the output.
struct StridedParams {
  int count;
  int axes;
  int sizes[STRIDED_AXES];
  int strides[STRIDED_ARRAYS][STRIDED_AXES];
  int starts[STRIDED_ARRAYS];
  float alpha;
  float beta;
};
