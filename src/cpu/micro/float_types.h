// Rows of fp32, fp16 or bf16 that are widened as they are read, and rounded to even as they are written.
#pragma once

#include "cpu/micro/routines.h"
#include "cpu/simd/simd.h"

namespace nybble::cpu::NYBBLE_ISA {

NYBBLE_INLINE void store_bfloat(void* address, Floats x) {
  using Narrow = uint16_t __attribute__((vector_size(kVectorBytes / 2)));
  const auto bits = as<Words>(x);
  const Words rounded = is_nan(x) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
  store(address, __builtin_convertvector(rounded >> 16, Narrow));
}

struct SingleElements {
  using Stored = float;
  template <class Access>
  NYBBLE_INLINE static Floats read(const float* address, Access access) {
    return access.read(address);
  }
  template <class Access>
  NYBBLE_INLINE static void write(float* address, Floats x, Access access) {
    access.write(address, x);
  }
};

template <FloatType Type>
struct NarrowElements {
  using Stored = uint16_t;

  NYBBLE_INLINE static Floats read(const uint16_t* address, WholeVector /*access*/) {
    return Type == FloatType::half ? load_half(address) : load_bfloat(address);
  }
  NYBBLE_INLINE static void write(uint16_t* address, Floats x, WholeVector /*access*/) {
    Type == FloatType::half ? store_half(address, x) : store_bfloat(address, x);
  }

  // Only AVX-512 has masks for 16-bit elements, so a tail goes through a copy.
  [[gnu::noinline]] static Floats read(const uint16_t* address, PartVector access) {
    uint16_t elements[kLanes] = {};
    __builtin_memcpy(elements, address, access.count * sizeof(uint16_t));
    return read(elements, WholeVector{});
  }
  [[gnu::noinline]] static void write(uint16_t* address, Floats x, PartVector access) {
    uint16_t elements[kLanes];
    write(elements, x, WholeVector{});
    __builtin_memcpy(address, elements, access.count * sizeof(uint16_t));
  }
};

// Calls visit(one of the above).
template <class Visit>
NYBBLE_INLINE void with_elements(FloatType type, Visit visit) {
  switch (type) {
    case FloatType::single: return visit(SingleElements());
    case FloatType::half: return visit(NarrowElements<FloatType::half>());
    case FloatType::bfloat: return visit(NarrowElements<FloatType::bfloat>());
  }
}

}  // namespace nybble::cpu::NYBBLE_ISA
