// COMPARISON is ==, < or <=.
#include "numbers.cl"
#include "strided.cl"

KERNEL(compare, NUMBERS a, NUMBERS b, GLOBAL uchar* y, PARAMS(StridedParams) p) {
  if (GLOBAL_ID >= p.count) return;
  const struct Indices at = indices_of(p, GLOBAL_ID);
  y[at.of[0]] = (uchar)(load_number(a, at.of[1]) COMPARISON load_number(b, at.of[2]));
}
