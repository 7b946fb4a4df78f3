// How a kernel reports an index that is out of range. The host sees it when it next waits, and throws. The kernel must
// still keep within its buffers.

FUNCTION void report_fault(GLOBAL int* fault, int64 index) {
  if (!claim(fault)) return;
  fault[1] = (int)index;
  fault[2] = (int)(index >> 32);
}
