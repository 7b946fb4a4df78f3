// CUDA only. RoPE on *units* of eight neighbouring elements of a head. The first 2 * PAIRS are turned, in whole units.
#include "storage.cl"

struct Unit {
  float4 low;
  float4 high;
};

#define load_unit(storage, p, i) \
  Unit { load4(storage, p, i), load4(storage, p, (i) + 4) }

// `first` is the index of the head's first element.
#define load_turned(storage, p, first, row, element)                                                                \
  turned(load_unit(storage, p, (first) + (element)), load_unit(storage, p, (first) + partner_of(element)), cosines, \
         sines, row, element)

FUNCTION int partner_of(int element) {
  if (TURNS_NEIGHBOURS || element >= 2 * PAIRS) return element;
  return element < PAIRS ? element + PAIRS : element - PAIRS;
}

FUNCTION float4 turned_neighbours(float4 v, float cos_first, float sin_first, float cos_second, float sin_second) {
  return make_float4(v.x * cos_first - v.y * sin_first, v.y * cos_first + v.x * sin_first,
                     v.z * cos_second - v.w * sin_second, v.w * cos_second + v.z * sin_second);
}

// It has no branch, so that several units' loads can be under way together.
FUNCTION Unit turned(Unit own, Unit partner, GLOBAL const float* cosines, GLOBAL const float* sines, int row,
                     int element) {
#if PAIRS == 0
  return own;
#else
#if TURNS_NEIGHBOURS
  const int angle = row * PAIRS + element / 2 % PAIRS;
  const float4 c = load4_f32(cosines, angle);
  const float4 s = load4_f32(sines, angle);
  const Unit result = {turned_neighbours(own.low, c.x, s.x, c.y, s.y), turned_neighbours(own.high, c.z, s.z, c.w, s.w)};
#else
  const Unit c = load_unit(f32, cosines, row * PAIRS + element % PAIRS);
  const Unit s = load_unit(f32, sines, row * PAIRS + element % PAIRS);
  const float sign = element < PAIRS ? -1.0f : 1.0f;
  const Unit result = {own.low * c.low + partner.low * s.low * sign, own.high * c.high + partner.high * s.high * sign};
#endif
  return 2 * PAIRS == HEAD_SIZE || element < 2 * PAIRS ? result : own;
#endif
}

FUNCTION uint4 halves_of(Unit unit) {
  return make_uint4(half_pair(unit.low.x, unit.low.y), half_pair(unit.low.z, unit.low.w),
                    half_pair(unit.high.x, unit.high.y), half_pair(unit.high.z, unit.high.w));
}
