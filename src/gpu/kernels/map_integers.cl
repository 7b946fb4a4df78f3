// An element-wise function MAP of one or two integers of the type ELEMENT. They are taken as NUMBER, which is at least
// as wide, and whose unsigned form is BITS. Overflow wraps, and dividing by zero gives zero.
#include "strided.cl"

#define INTEGER(name) FUNCTION BITS integer_##name(NUMBER a, NUMBER b)

FUNCTION bool is_minus_one(NUMBER a) { return a < 0 && a == (NUMBER)(-1); }

INTEGER(negate) { return (BITS)0 - (BITS)a; }
INTEGER(abs) { return a < 0 ? integer_negate(a, b) : (BITS)a; }
INTEGER(sign) { return (BITS)(a > 0) - (BITS)(a < 0); }
INTEGER(floor) { return (BITS)a; }
INTEGER(ceil) { return (BITS)a; }
INTEGER(round) { return (BITS)a; }
#ifdef LOWEST
INTEGER(clamp) { return (BITS)min(max(a, (NUMBER)LOWEST), (NUMBER)HIGHEST); }
#endif
INTEGER(add) { return (BITS)a + (BITS)b; }
INTEGER(subtract) { return (BITS)a - (BITS)b; }
INTEGER(multiply) { return (BITS)a * (BITS)b; }
INTEGER(divide) {
  if (b == 0) return 0;
  return is_minus_one(b) ? integer_negate(a, b) : (BITS)(a / b);
}
INTEGER(remainder) { return b == 0 || is_minus_one(b) ? 0 : (BITS)(a % b); }
INTEGER(modulo) {
  const NUMBER rest = (NUMBER)integer_remainder(a, b);
  return (BITS)(rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest);
}
INTEGER(power) {
  if (b < 0 && a != 1 && !is_minus_one(a)) return 0;
  BITS result = 1;
  BITS square = (BITS)a;
  for (BITS bits = (BITS)b; bits != 0; bits >>= 1, square *= square) result *= (bits & 1) != 0 ? square : 1;
  return result;
}
INTEGER(min) { return (BITS)min(a, b); }
INTEGER(max) { return (BITS)max(a, b); }
INTEGER(bit_and) { return (BITS)a & (BITS)b; }
INTEGER(bit_or) { return (BITS)a | (BITS)b; }
INTEGER(bit_xor) { return (BITS)a ^ (BITS)b; }
INTEGER(shift_left) { return (BITS)b < 8 * sizeof(BITS) ? (BITS)a << b : (BITS)0; }
INTEGER(shift_right) { return (BITS)b < 8 * sizeof(BITS) ? (BITS)(a >> b) : (BITS)0 - (BITS)(a < 0); }
INTEGER(prelu) { return a > 0 ? (BITS)a : integer_multiply(a, b); }

KERNEL(map_integers, GLOBAL const ELEMENT* a, GLOBAL const ELEMENT* b, GLOBAL ELEMENT* y, PARAMS(StridedParams) p) {
  if (GLOBAL_ID >= p.count) return;
  const struct Indices at = indices_of(p, GLOBAL_ID);
  const BITS result = MAP((NUMBER)a[at.of[1]], (NUMBER)b[at.of[2]]);
  y[at.of[0]] = IS_BOOLEAN ? (ELEMENT)(result != 0) : (ELEMENT)result;
}
