#include "moved.cl"
#include "strided.cl"

KERNEL(copy, MOVED_INPUT x, MOVED_OUTPUT y, PARAMS(StridedParams) p) {
  if (GLOBAL_ID >= p.count) return;
  const struct Indices at = indices_of(p, GLOBAL_ID);
  store_moved(y, at.of[0], load_moved(x, at.of[1]));
}
