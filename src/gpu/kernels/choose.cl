// Each element of a where the condition holds, and of b elsewhere.
#include "strided.cl"

KERNEL(choose, GLOBAL const uchar* conditions, GLOBAL const ELEMENT* a, GLOBAL const ELEMENT* b, GLOBAL ELEMENT* y,
       PARAMS(StridedParams) p) {
  if (GLOBAL_ID >= p.count) return;
  const struct Indices at = indices_of(p, GLOBAL_ID);
  y[at.of[0]] = conditions[at.of[1]] != 0 ? a[at.of[2]] : b[at.of[3]];
}
