#include "fault.cl"
#include "gather_params.h"

KERNEL(gather, GLOBAL const ELEMENT* table, GLOBAL const INDEX* indices, GLOBAL ELEMENT* y, GLOBAL int* fault,
       PARAMS(GatherParams) p) {
  if (GLOBAL_ID >= p.count) return;
  const int run = GLOBAL_ID / p.inner;
  const int64 index = indices[run % p.indices];
  if (index < -p.length || index >= p.length) {
    report_fault(fault, index);
    return;
  }
  const int position = (int)index + (index < 0 ? p.length : 0);
  y[GLOBAL_ID] = table[(run / p.indices * p.length + position) * p.inner + GLOBAL_ID - run * p.inner];
}
