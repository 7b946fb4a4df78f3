#pragma once

// A window over three axes: depth, height and width. Those that the operation lacks come first, with size 1.
struct WindowParams {
  int input[3];
  int output[3];
  int taps[3];
  int strides[3];
  int dilations[3];
  int before[3];
};
