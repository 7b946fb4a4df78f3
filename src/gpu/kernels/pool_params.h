#pragma once

#include "window_params.h"

struct PoolParams {
  struct WindowParams window;
  // An average counts the taps from the first of these coordinates to just before the second.
  int counted_from[3];
  int counted_to[3];
  int pixels;
  int channels;
};
