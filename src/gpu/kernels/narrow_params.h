#pragma once

struct NarrowParams {
  int pixels;  // In all of x for narrow_pixels.cl, and in one row for narrow_rows.cl.
  int channels;
  int padded_channels;  // Of the result, which has zeros for the rest. A multiple of 4.
  int parts;
  float epsilon;  // Of a norm.
};
