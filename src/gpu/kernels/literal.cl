// Writes bytes that the host knows when it records.
#include "literal_params.h"

KERNEL(literal, GLOBAL uchar* y, PARAMS(LiteralParams) p) {
  if (GLOBAL_ID < p.count) y[p.first + GLOBAL_ID] = (uchar)(p.words[GLOBAL_ID / 4] >> (GLOBAL_ID % 4 * 8));
}
