// An element-wise function MAP of OPERANDS floats, whose storages are A and B. With IN_FOURS, a work-item makes four
// neighbours, and an operand whose innermost stride is 0 gives them one value.
#include "fault.cl"
#include "functions.cl"
#include "storage.cl"
#include "strided.cl"

#if OPERANDS == 1
#define apply(a, b) MAP(a, p.alpha, p.beta)
#else
#define apply(a, b) MAP(a, b)
#endif

#define load_operand(storage, x, array) \
  (p.strides[array][0] == 0 ? splat4(load(storage, x, at.of[array])) : load4(storage, x, at.of[array]))

KERNEL(map, INPUT(A) a, INPUT(B) b, OUTPUT(Y) y, GLOBAL int* fault, PARAMS(StridedParams) p) {
  if (GLOBAL_ID >= p.count) return;
  const struct Indices at = indices_of(p, GLOBAL_ID);
#if IN_FOURS
  const float4 u = load_operand(A, a, 1);
#if OPERANDS == 2
  const float4 v = load_operand(B, b, 2);
#endif
  const float4 result = make_float4(apply(u.x, v.x), apply(u.y, v.y), apply(u.z, v.z), apply(u.w, v.w));
  store4(Y, y, at.of[0], result);
#else
  const float4 result = splat4(apply(load(A, a, at.of[1]), load(B, b, at.of[2])));
  store(Y, y, at.of[0], result.x);
#endif
  watch_range(Y, fault, result);
}
