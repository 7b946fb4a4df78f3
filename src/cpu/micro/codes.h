// Reading the coded panels that routines.h describes.
#pragma once

#include <type_traits>

#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {

// Below this, 127 / largest would overflow. Such a block rounds to zero.
constexpr float kSmallestRoundable = 1e-36f;

// One field of a plane of `Width` bits, moved to bit `To` of each byte.
template <int Width, int To>
NYBBLE_INLINE Ints read_plane(const std::byte* plane, int vector) {
  constexpr int kFields = 8 / Width;
  const auto stored = load<Shiftable>(plane + vector / kFields * kVectorBytes);
  if constexpr (Width == 8) return as<Ints>(stored);
  const int from = vector % kFields * Width;
  const Shiftable moved = from >= To ? stored >> (from - To) : stored << (To - from);
  using Lane = std::remove_cvref_t<decltype(stored[0])>;
  if (sizeof(Lane) == 1 && To == 0 && from + Width == 8) return as<Ints>(moved);
  return as<Ints>(moved & static_cast<Lane>((((1 << Width) - 1) << To) * 0x0101));
}

// Codes that are stored in `Bits` bits, and read as bytes that are summed as those of kValueBits bits are.
template <int Bits, int TableBits = 0>
class Codes {
 public:
  static constexpr int kBits = Bits;
  static constexpr bool kHasTable = TableBits != 0;
  static constexpr int kValueBits = kHasTable ? TableBits : Bits;

  NYBBLE_INLINE explicit Codes(const CodedFormat& format)
      : table_(kHasTable ? load_byte_table(format.table) : Ints{}) {}

  // One of a unit's vectors. `vector` is a constant once the caller's loop is unrolled.
  NYBBLE_INLINE Ints read(const std::byte* unit, int vector) const {
    constexpr int kLow = kLowPlaneBits[Bits];
    Ints codes = read_plane<kLow, 0>(unit, vector);
    if constexpr (Bits > kLow) codes |= read_plane<Bits - kLow, kLow>(unit + kLow * kVectorBytes, vector);
    if constexpr (kHasTable) return look_up_bytes(table_, codes);
    return codes;
  }

 private:
  Ints table_;
};

// A code c stands for scale * (c - the format's zero) + offset.
struct PanelLevels {
  Floats scale[kCodedPanelVectors];
  Floats offset[kCodedPanelVectors];
};

NYBBLE_INLINE PanelLevels read_levels(const std::byte* panel, const BlockPlace& place, const CodedFormat& format) {
  const auto read = [&](int vector) {
    const std::byte* const stored = panel + place.levels;
    return format.half_levels ? load_half(stored + vector * kLanes * 2) : load(stored + vector * kVectorBytes);
  };
  PanelLevels levels = {{read(0), read(1)}, {}};
  if (!format.symmetric) levels = {{levels.scale[0], levels.scale[1]}, {read(2), read(3)}};
  if (format.multiples == Multiples::none) return levels;

  NYBBLE_UNROLL
  for (int v = 0; v < kCodedPanelVectors; ++v) {
    const std::byte* const bytes = panel + place.multiples + v * kLanes;
    const Ints first = load_int8(bytes);
    if (format.multiples == Multiples::nibbles) {
      levels.scale[v] *= to_floats(first & 15);
      levels.offset[v] *= to_floats(first >> 4 & 15);
    } else {
      levels.scale[v] *= to_floats(first);
      if (!format.symmetric) levels.offset[v] *= to_floats(load_int8(bytes + kCodedPanelVectors * kLanes));
    }
  }
  return levels;
}

// Calls visit(Codes<...>).
template <class Visit>
NYBBLE_INLINE void with_codes(const CodedFormat& format, Visit visit) {
  switch (format.bits) {
    case 2: return format.table_bits != 0 ? visit(Codes<2, 4>(format)) : visit(Codes<2>(format));
    case 3: return format.table_bits != 0 ? visit(Codes<3, 6>(format)) : visit(Codes<3>(format));
    case 4:
      if (format.table_bits == 4) return visit(Codes<4, 4>(format));
      if (format.table_bits == 6) return visit(Codes<4, 6>(format));
      return format.table_bits == 8 ? visit(Codes<4, 8>(format)) : visit(Codes<4>(format));
    case 5: return visit(Codes<5>(format));
    case 6: return visit(Codes<6>(format));
    case 8: return visit(Codes<8>(format));
    default: __builtin_trap();  // See WeightCode::has_kernels.
  }
}

}  // namespace nybble::cpu::NYBBLE_ISA
