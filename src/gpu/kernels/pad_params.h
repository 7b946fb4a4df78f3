#pragma once

#define PAD_AXES 8

// As Pad::Mode.
#define PAD_CONSTANT 0
#define PAD_REFLECT 1
#define PAD_EDGE 2
#define PAD_WRAP 3

// The innermost axis comes first.
struct PadParams {
  int count;
  int mode;
  int has_fill;
  int axes;
  int input[PAD_AXES];
  int output[PAD_AXES];
  int before[PAD_AXES];
};
