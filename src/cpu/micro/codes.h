// Reading the coded panels that routines.h describes.
#pragma once

#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {

// One field of a plane of `Width` bits, moved to bit `To` of each byte.
template <int Width, int To>
NYBBLE_INLINE Ints read_plane(const std::byte* plane, int vector) {
  constexpr int kFields = 8 / Width;
  const auto stored = load<UnsignedShorts>(plane + vector / kFields * kVectorBytes);
  if constexpr (Width == 8) return as<Ints>(stored);
  const int from = vector % kFields * Width;
  const UnsignedShorts moved = from >= To ? stored >> (from - To) : stored << (To - from);
  return as<Ints>(moved & static_cast<uint16_t>((((1 << Width) - 1) << To) * 0x0101));
}

// One of a unit's vectors of byte codes. `vector` is a constant once the caller's loop is unrolled.
template <int Bits>
NYBBLE_INLINE Ints read_codes(const std::byte* unit, int vector) {
  constexpr int kLow = kLowPlaneBits[Bits];
  Ints codes = read_plane<kLow, 0>(unit, vector);
  if constexpr (Bits > kLow) codes |= read_plane<Bits - kLow, kLow>(unit + kLow * kVectorBytes, vector);
  return codes;
}

// A code c stands for scale * (c - middle code) + offset.
struct PanelLevels {
  Floats scale[kCodedPanelVectors];
  Floats offset[kCodedPanelVectors];
};

NYBBLE_INLINE PanelLevels read_levels(const std::byte* stored, const CodedFormat& format) {
  const auto read = [&](int vector) {
    return format.half_levels ? load_half(stored + vector * kLanes * 2) : load(stored + vector * kVectorBytes);
  };
  if (format.symmetric) return {{read(0), read(1)}, {}};
  return {{read(0), read(1)}, {read(2), read(3)}};
}

// Calls visit(Constant<bits>).
template <class Visit>
NYBBLE_INLINE void with_bits(int bits, Visit visit) {
  switch (bits) {
    case 2: return visit(Constant<2>());
    case 3: return visit(Constant<3>());
    case 4: return visit(Constant<4>());
    case 5: return visit(Constant<5>());
    case 6: return visit(Constant<6>());
    default: return visit(Constant<8>());
  }
}

}  // namespace nybble::cpu::NYBBLE_ISA
