// What portable.h and neon.h share. simd.h describes these functions.
#pragma once

namespace nybble::cpu::NYBBLE_ISA {

NYBBLE_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
NYBBLE_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }

NYBBLE_INLINE Floats load_first(const float* address, int count) {
  if (count == kLanes) return load(address);
  return Floats{count > 0 ? address[0] : 0, count > 1 ? address[1] : 0, count > 2 ? address[2] : 0, 0};
}

NYBBLE_INLINE void store_first(float* address, Floats x, int count) {
  if (count == kLanes) return store(address, x);
  if (count > 0) address[0] = x[0];
  if (count > 1) address[1] = x[1];
  if (count > 2) address[2] = x[2];
}

NYBBLE_INLINE Words gather_words(const uint32_t* table, Words indices) {
  return Words{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

NYBBLE_INLINE Ints load_byte_table(const void* table) { return load<Ints>(table); }

}  // namespace nybble::cpu::NYBBLE_ISA
