#include "count_params.h"

KERNEL(iota, GLOBAL int64* y, PARAMS(CountParams) p) {
  if (GLOBAL_ID < p.count) y[GLOBAL_ID] = GLOBAL_ID;
}
