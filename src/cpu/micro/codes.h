// Reading the coded panels that coded_format.h describes.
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

  NYBBLE_INLINE static int unit_bytes() { return Bits * kVectorBytes; }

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

// Codes of 2 bits, of which only the top one is stored.
struct SignCodes {
  static constexpr int kBits = 1;
  static constexpr int kValueBits = 2;

  NYBBLE_INLINE explicit SignCodes(const CodedFormat& /*format*/) {}
  NYBBLE_INLINE static int unit_bytes() { return kVectorBytes; }
  NYBBLE_INLINE static Ints read(const std::byte* unit, int vector) {
    return read_plane<1, 1>(unit, vector) | 0x01010101;
  }
};

// See CodebookFormat.
template <int Quads, int HighBits, bool HasSigns, int TableBits>
class CodebookCodes {
 public:
  static constexpr int kBits = 5 - Quads;  // At most.
  static constexpr int kValueBits = TableBits;
  static constexpr int kIndices = kUnitVectors / Quads;

  NYBBLE_INLINE explicit CodebookCodes(const CodedFormat& format)
      : table_(load_byte_table(format.table)), entries_(format.codebook.entries) {}

  NYBBLE_INLINE static int unit_bytes() { return kHighStart + kHighBytes * kLanes; }

  NYBBLE_INLINE Words entries(const std::byte* unit, int number) const {
    Words index = load<Words>(unit + number / 4 * kVectorBytes) >> (number % 4 * 8) & 0xff;
    if constexpr (HighBits != 0) {
      const Words high = kHighBytes == 2 ? as<Words>(load_bfloat(unit + kHighStart)) >> 8
                                         : as<Words>(load_uint8(unit + kHighStart)) << 8;
      index |= high >> (number * HighBits) & (((1U << HighBits) - 1) << 8);
    }
    return gather_words(entries_, index);
  }

  NYBBLE_INLINE static int entry_of(int vector) { return Quads == 1 ? vector : vector / 4 * 2 + vector % 2; }

  NYBBLE_INLINE Ints codes_in(Words entries, const std::byte* unit, int vector) const {
    auto codes = as<Ints>(Quads == 2 ? entries >> (vector / 2 % 2 * 4) & 0x0f0f0f0f : entries);
    if constexpr (HasSigns) codes |= read_plane<1, kBits - 1>(unit + kIndices * kLanes, vector);
    return look_up_bytes(table_, codes);
  }

  NYBBLE_INLINE Ints read(const std::byte* unit, int vector) const {
    return codes_in(entries(unit, entry_of(vector)), unit, vector);
  }

 private:
  static constexpr int kHighStart = kIndices * kLanes + (HasSigns ? kVectorBytes : 0);
  static constexpr int kHighBytes = kIndices * HighBits / 8;

  Ints table_;
  const uint32_t* entries_;
};

// Reads a unit's vectors in order. Two quads of one entry then share its gather.
template <class Coding>
class UnitReader {
 public:
  NYBBLE_INLINE Ints read(const Coding& coding, const std::byte* unit, int vector) {
    if constexpr (requires { requires Coding::kIndices < kUnitVectors; }) {
      if (vector % 4 < 2) entries_[vector % 2] = coding.entries(unit, Coding::entry_of(vector));
      return coding.codes_in(entries_[vector % 2], unit, vector);
    } else {
      return coding.read(unit, vector);
    }
  }

 private:
  Words entries_[kCodedPanelVectors] = {};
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
  const CodebookFormat& book = format.codebook;
  if (book.quads == 1)
    return book.high_bits == 0 ? visit(CodebookCodes<1, 0, true, 6>(format))
                               : visit(CodebookCodes<1, 1, true, 4>(format));
  if (book.quads == 2 && book.has_signs)
    return book.high_bits == 0 ? visit(CodebookCodes<2, 0, true, 6>(format))
                               : visit(CodebookCodes<2, 2, true, 6>(format));
  if (book.quads == 2)
    return format.table_bits == 4 ? visit(CodebookCodes<2, 4, false, 4>(format))
                                  : visit(CodebookCodes<2, 4, false, 6>(format));
  if (book.has_signs) return visit(SignCodes(format));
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
