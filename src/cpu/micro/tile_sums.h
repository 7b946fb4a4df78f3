// The integer sums of some rows and one panel, over one block. PackedSums takes a unit's codes in the order that they
// are stored, and SlabSums in the order that arrange_for_slab leaves.
//
// Each has:  a constructor from the rows and the place of their blocks' headers;  add_unit(blocks, rows, place), which
// reads blocks.codes(vector);  and total(row, vector).
#pragma once

#include "cpu/micro/codes.h"
#include "cpu/micro/dot.h"

namespace nybble::cpu::NYBBLE_ISA {

constexpr int kQuadsPerUnit = kUnitDepth / 4;

NYBBLE_INLINE Ints starting_lanes(const std::byte* header) {
  return Ints{} + load<int32_t>(header + offsetof(BlockHeader, start));
}

// A lane sums one channel of one row.
template <class Dot, int Rows>
class PackedSums {
 public:
  static constexpr int kRegistersUsed = Rows * kCodedPanelVectors * sizeof(typename Dot::Sum) / kVectorBytes;

  NYBBLE_INLINE PackedSums(const std::byte* const (&x)[Rows], int64_t header) {
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r) sums_[r][0] = sums_[r][1] = Dot::begin(starting_lanes(x[r] + header));
  }

  template <class Blocks>
  NYBBLE_INLINE void add_unit(const Blocks& blocks, const std::byte* const (&x)[Rows], int64_t place) {
#if defined(NYBBLE_NEON) && defined(NYBBLE_BYTE_QUAD_DOT)
    Ints units[Rows];
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r) units[r] = load<Ints>(x[r] + place);
    add_quads_from<0>(blocks, units);
#else
    constexpr int kQuads = requires { Dot::kTakesTwoQuads; } ? 2 : 1;
    NYBBLE_UNROLL
    for (int quad = 0; quad < kQuadsPerUnit; quad += kQuads) {
      Ints codes[kQuads * kCodedPanelVectors];
      NYBBLE_UNROLL
      for (int i = 0; i < kQuads * kCodedPanelVectors; ++i) codes[i] = in_register(blocks.codes(2 * quad + i));
      NYBBLE_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Ints first = Ints{} + load<int32_t>(x[r] + place + 4 * quad);
        [[maybe_unused]] const Ints last = Ints{} + load<int32_t>(x[r] + place + 4 * (quad + kQuads - 1));
        NYBBLE_UNROLL
        for (int v = 0; v < kCodedPanelVectors; ++v) {
          if constexpr (kQuads == 2) {
            sums_[r][v] = Dot::add(sums_[r][v], codes[v], first, codes[2 + v], last);
          } else {
            sums_[r][v] = Dot::add(sums_[r][v], codes[v], first);
          }
        }
      }
    }
#endif
  }

  NYBBLE_INLINE Ints total(int row, int vector) const { return Dot::total(sums_[row][vector]); }

 private:
  // The quad is part of the instruction, so a loop would not do.
  template <int Quad, class Blocks>
  NYBBLE_INLINE void add_quads_from(const Blocks& blocks, const Ints (&units)[Rows]) {
    NYBBLE_UNROLL
    for (int v = 0; v < kCodedPanelVectors; ++v) {
      const Ints codes = blocks.codes(2 * Quad + v);
      NYBBLE_UNROLL
      for (int r = 0; r < Rows; ++r) sums_[r][v] = Dot::template add<Quad>(sums_[r][v], codes, units[r]);
    }
    if constexpr (Quad + 1 < kQuadsPerUnit) add_quads_from<Quad + 1>(blocks, units);
  }

  typename Dot::Sum sums_[Rows][kCodedPanelVectors];
};

#ifdef NYBBLE_BYTE_MATRIX_DOT

// Vector 4 * h + c gets the codes of channels 2 * c and 2 * c + 1, each from depth 8 * h.
NYBBLE_INLINE void arrange_for_slab(Ints (&codes)[kUnitVectors]) {
  NYBBLE_UNROLL
  for (Ints* half = codes; half != codes + kUnitVectors; half += 4) {
    const int32x4x2_t first = vzipq_s32(half[0], half[2]);
    const int32x4x2_t second = vzipq_s32(half[1], half[3]);
    half[0] = first.val[0];
    half[1] = first.val[1];
    half[2] = second.val[0];
    half[3] = second.val[1];
  }
}

// One instruction multiplies two rows by two channels, 8 deep, so a vector sums a square of them, row by row. An odd
// last row is paired with itself.
template <class Dot, int Rows>
class SlabSums {
  static constexpr int kRowPairs = (Rows + 1) / 2;
  static constexpr int kChannelPairs = kCodedPanelVectors * kLanes / 2;

 public:
  static constexpr int kRegistersUsed = kRowPairs * kChannelPairs;

  NYBBLE_INLINE SlabSums(const std::byte* const (&x)[Rows], int64_t header) {
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; r += 2) {
      const Ints start = first_halves(starting_lanes(x[r] + header), starting_lanes(x[partner(r)] + header));
      NYBBLE_UNROLL
      for (Ints& sum : sums_[r / 2]) sum = start;
    }
  }

  template <class Blocks>
  NYBBLE_INLINE void add_unit(const Blocks& blocks, const std::byte* const (&x)[Rows], int64_t place) {
    Ints halves[kRowPairs][2];
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; r += 2) {
      const Ints upper = load<Ints>(x[r] + place);
      const Ints lower = load<Ints>(x[partner(r)] + place);
      halves[r / 2][0] = first_halves(upper, lower);
      halves[r / 2][1] = second_halves(upper, lower);
    }
    NYBBLE_UNROLL
    for (int vector = 0; vector < kUnitVectors; ++vector) {
      const Ints codes = blocks.codes(vector);
      NYBBLE_UNROLL
      for (int pair = 0; pair < kRowPairs; ++pair) {
        Ints& sum = sums_[pair][vector % kChannelPairs];
        sum = vmmlaq_s32(sum, raw(halves[pair][vector / kChannelPairs]), raw(codes));
      }
    }
  }

  NYBBLE_INLINE Ints total(int row, int vector) const {
    const Ints* const squares = sums_[row / 2] + 2 * vector;
    return row % 2 == 0 ? first_halves(squares[0], squares[1]) : second_halves(squares[0], squares[1]);
  }

 private:
  static constexpr int partner(int row) { return row + 1 < Rows ? row + 1 : row; }
  NYBBLE_INLINE static Ints first_halves(Ints a, Ints b) {
    return as<Ints>(vzip1q_s64(as<int64x2_t>(a), as<int64x2_t>(b)));
  }
  NYBBLE_INLINE static Ints second_halves(Ints a, Ints b) {
    return as<Ints>(vzip2q_s64(as<int64x2_t>(a), as<int64x2_t>(b)));
  }

  Ints sums_[kRowPairs][kChannelPairs];
};

#else

NYBBLE_INLINE void arrange_for_slab(Ints (& /*codes*/)[kUnitVectors]) {}

template <class Dot, int Rows>
using SlabSums = PackedSums<Dot, Rows>;

#endif

// A slab has each block's units, and then its levels. These give where the next part goes.
NYBBLE_INLINE std::byte* store_slab_unit(Ints (&codes)[kUnitVectors], std::byte* slab) {
  arrange_for_slab(codes);
  NYBBLE_UNROLL
  for (int vector = 0; vector < kUnitVectors; ++vector, slab += kVectorBytes) store(slab, codes[vector]);
  return slab;
}

NYBBLE_INLINE std::byte* store_slab_levels(const PanelLevels& levels, std::byte* slab) {
  NYBBLE_UNROLL
  for (int v = 0; v < kCodedPanelVectors; ++v) {
    store(slab + v * kVectorBytes, levels.scale[v]);
    store(slab + (kCodedPanelVectors + v) * kVectorBytes, levels.offset[v]);
  }
  return slab + sizeof levels;
}

}  // namespace nybble::cpu::NYBBLE_ISA
