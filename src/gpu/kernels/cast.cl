// To floats in the storage Y if that is defined, and else to integers of the type TARGET. A float is cut towards zero
// and kept from LOWEST to HIGHEST, and NaN gives 0. An integer wraps.
#include "count_params.h"
#include "numbers.cl"

#ifdef Y

// An integer that is bound for 16 bits is first cut to a float, with any loss marked in the lowest bit. Rounding it to
// nearest twice could turn a near tie into a tie.
FUNCTION float float_of(Number value) {
#if !defined(X) && NARROWS
  const uint64 size = value < 0 ? (uint64)0 - (uint64)value : (uint64)value;
  uint lost = 0;
  while (size >> lost >= 0x1000000u) ++lost;
  const uint64 kept = size >> lost << lost;
  const float odd = (float)(kept == size ? size : kept | (uint64)1 << lost);
  return value < 0 ? -odd : odd;
#else
  return (float)value;
#endif
}

KERNEL(cast, NUMBERS x, OUTPUT(Y) y, PARAMS(CountParams) p) {
  if (GLOBAL_ID < p.count) store(Y, y, GLOBAL_ID, float_of(load_number(x, GLOBAL_ID)));
}

#else

FUNCTION TARGET integer_of(Number value) {
  if (TO_BOOLEAN) return (TARGET)(value != 0);
#ifdef X
  if (isnan(value)) return 0;
  if (value <= (float)(TARGET)LOWEST) return (TARGET)LOWEST;
  if (value >= (float)(TARGET)HIGHEST) return (TARGET)HIGHEST;
#endif
  return (TARGET)value;
}

KERNEL(cast, NUMBERS x, GLOBAL TARGET* y, PARAMS(CountParams) p) {
  if (GLOBAL_ID < p.count) y[GLOBAL_ID] = integer_of(load_number(x, GLOBAL_ID));
}

#endif
