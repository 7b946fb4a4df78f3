#include "pad_params.h"

FUNCTION int wrapped(int position, int period) { return (position % period + period) % period; }

// The coordinate that padding repeats, or -1 where it takes the fill value.
FUNCTION int pad_source(int mode, int position, int size) {
  if (position >= 0 && position < size) return position;
  if (mode == PAD_CONSTANT) return -1;
  if (mode == PAD_EDGE || size == 1) return position < 0 ? 0 : size - 1;
  if (mode == PAD_WRAP) return wrapped(position, size);
  const int phase = wrapped(position, 2 * size - 2);
  return phase < size ? phase : 2 * size - 2 - phase;
}

KERNEL(pad, GLOBAL const ELEMENT* x, GLOBAL const ELEMENT* fill, GLOBAL ELEMENT* y, PARAMS(PadParams) p) {
  if (GLOBAL_ID >= p.count) return;
  int rest = GLOBAL_ID;
  int index = 0;
  int stride = 1;
  bool is_inside = true;
  UNROLL for (int axis = 0; axis < PAD_AXES; ++axis) {
    if (axis >= p.axes) break;
    const int source = pad_source(p.mode, rest % p.output[axis] - p.before[axis], p.input[axis]);
    is_inside = is_inside && source >= 0;
    index += source * stride;
    stride *= p.input[axis];
    rest /= p.output[axis];
  }
  if (is_inside) {
    y[GLOBAL_ID] = x[index];
  } else {
    y[GLOBAL_ID] = p.has_fill != 0 ? fill[0] : (ELEMENT)0;
  }
}
