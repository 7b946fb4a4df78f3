// How a kernel reports an index or a value that is out of range. The host sees it when it next waits, and throws. The
// kernel must still keep within its buffers.
#include "storage.cl"

FUNCTION void report_fault(GLOBAL int* fault, int64 index) {
  if (!claim(fault)) return;
  fault[1] = (int)index;
  fault[2] = (int)(index >> 32);
}

// Reports a float4 that would become infinite in this storage. Only f16 needs a `fault`.
#define watch_range(storage, fault, values) WATCH_RANGE_NOW(storage, fault, values)
#define WATCH_RANGE_NOW(storage, fault, values) watch_range_##storage(fault, values)
#define watch_range_f32(fault, values)

FUNCTION bool overflows_half(float value) { return fabs(value) > 65504.0f && !isinf(value); }

FUNCTION void watch_range_f16(GLOBAL int* fault, float4 v) {
  if (largest_size_of(v) <= 65504.0f) return;
  if (overflows_half(v.x) || overflows_half(v.y) || overflows_half(v.z) || overflows_half(v.w)) report_fault(fault, 0);
}
