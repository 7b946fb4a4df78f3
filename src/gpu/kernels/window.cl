// Which input pixels lie under a window. A *row* is a run of pixels along the width; rows count on across the batch.
#include "window_params.h"

// The input coordinate under an output's first tap. It may lie in the padding.
FUNCTION int window_start(const struct WindowParams window, int axis, int output) {
  return output * window.strides[axis] - window.before[axis];
}

FUNCTION bool is_within(int at, int size) { return (uint)at < (uint)size; }

// Where the windows of one output row start.
struct RowStart {
  int image;
  int plane;
  int row;
};

FUNCTION struct RowStart row_start(const struct WindowParams window, int output_row) {
  const int planes = output_row / window.output[1];
  struct RowStart start;
  start.image = planes / window.output[0];
  start.plane = window_start(window, 0, planes - start.image * window.output[0]);
  start.row = window_start(window, 1, output_row - planes * window.output[1]);
  return start;
}

// The first pixel of the input row under a row of taps, or -1 for padding.
FUNCTION int row_under(const struct WindowParams window, const struct RowStart start, int tap_plane, int tap_row) {
  const int plane = start.plane + tap_plane * window.dilations[0];
  const int row = start.row + tap_row * window.dilations[1];
  if (!is_within(plane, window.input[0]) || !is_within(row, window.input[1])) return -1;
  return ((start.image * window.input[0] + plane) * window.input[1] + row) * window.input[2];
}

// Likewise one pixel of that row.
FUNCTION int pixel_under(const struct WindowParams window, int row, int start_column, int tap_column) {
  const int column = start_column + tap_column * window.dilations[2];
  return row >= 0 && is_within(column, window.input[2]) ? row + column : -1;
}
