// The end of a tile's life in a layer that rounds its results to a grid.
#pragma once

#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {

// It counts in steps of the grid that comes next, so that nothing is divided. NaN becomes the lowest value.
template <int Vectors>
class GridEpilogue {
 public:
  NYBBLE_INLINE explicit GridEpilogue(const Destination& to) : to_(to), grids_(*to.grids) {
    const ByteGrid output = grids_.output;
    const float first_unit = grids_.sum.unit != 0 ? grids_.sum.unit : output.unit;
    NYBBLE_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      factor_[v] = load_first(to.factors + v * kLanes, lanes_used(v)) / first_unit;
      bias_[v] = to.bias != nullptr ? load_first(to.bias + v * kLanes, lanes_used(v)) / first_unit : Floats{};
    }
    const Floats lowest = splat(-output.zero);
    const Floats highest = splat(kLargestByte - output.zero);
    low_ = clamp(splat(to.low) / output.unit, lowest, highest);
    high_ = clamp(splat(to.high) / output.unit, lowest, highest);
    sum_gain_ = first_unit / output.unit;
    residual_gain_ = (to.residual_codes != nullptr ? grids_.residual.unit : 1) / output.unit;
    output_zero_ = round_to_ints(splat(output.zero));
    residual_zero_ = round_to_ints(splat(grids_.residual.zero));
  }

  template <int Rows>
  NYBBLE_INLINE void write(const Floats (&sums)[Rows][Vectors], int64_t offset, int64_t stride) const {
    const bool is_whole = to_.columns == Vectors * kLanes && to_.residual == nullptr;
    const bool has_codes = to_.residual_codes != nullptr;
    const bool is_plain = !has_codes && grids_.sum.unit == 0;
    if (is_whole && is_plain && to_.codes != nullptr) return write_whole<false, true>(sums, offset, stride);
    if (is_whole && is_plain) return write_whole<false, false>(sums, offset, stride);
    if (is_whole && has_codes && grids_.sum.unit != 0 && to_.codes != nullptr)
      return write_whole<true, true>(sums, offset, stride);
    Floats copy[Rows][Vectors];  // Passing `sums` itself would force it out of registers on the usual paths too.
    copy_tile(sums, copy);
    write_any(copy, offset, stride, Rows);
  }

  NYBBLE_INLINE void prefetch(int64_t offset) const {
    if (to_.codes != nullptr) __builtin_prefetch(to_.codes + offset, 1);
    if (to_.residual_codes != nullptr) __builtin_prefetch(to_.residual_codes + offset);
  }

 private:
  static constexpr int kRowBytes = Vectors * kLanes;

  NYBBLE_INLINE int lanes_used(int v) const { return smaller(static_cast<int>(to_.columns) - v * kLanes, kLanes); }
  NYBBLE_INLINE Floats scaled(Floats sum, int v) const { return fma(sum, factor_[v], bias_[v]); }

  NYBBLE_INLINE Floats snapped(Floats steps) const {
    return round(min(max(steps, splat(-grids_.sum.zero)), splat(kLargestByte - grids_.sum.zero)));
  }

  NYBBLE_INLINE Floats plus_residual(Floats steps, Floats residual) const {
    return fma(residual, splat(residual_gain_), steps * sum_gain_);
  }

  NYBBLE_INLINE Floats decoded(const std::byte* codes) const { return to_floats(load_uint8(codes) - residual_zero_); }
  NYBBLE_INLINE Floats limited(Floats steps) const { return min(max(steps, low_), high_); }

  NYBBLE_INLINE Ints codes_of(const Floats (&steps)[Vectors]) const {
    const auto code = [&](int v) { return round_to_ints(steps[smaller(v, Vectors - 1)]) + output_zero_; };
    return pack_bytes(code(0), code(1), code(2), code(3));
  }

  template <bool HasResidual, bool GivesCodes, int Rows>
  NYBBLE_INLINE void write_whole(const Floats (&sums)[Rows][Vectors], int64_t offset, int64_t stride) const {
    const GridEpilogue own = *this;  // The compiler knows that no store changes a local copy.
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r, offset += stride) {
      Floats steps[Vectors];
      NYBBLE_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        steps[v] = own.scaled(sums[r][v], v);
        if constexpr (HasResidual)
          steps[v] =
              own.plus_residual(own.snapped(steps[v]), own.decoded(own.to_.residual_codes + offset + v * kLanes));
        steps[v] = own.limited(steps[v]);
        if constexpr (!GivesCodes) store(own.to_.y + offset + v * kLanes, round(steps[v]) * own.grids_.output.unit);
      }
      if constexpr (GivesCodes) {
        const Ints codes = own.codes_of(steps);
        __builtin_memcpy(own.to_.codes + offset, &codes, kRowBytes);
      }
    }
  }

  [[gnu::noinline]] void write_any(const Floats (*sums)[Vectors], int64_t offset, int64_t stride, int rows) const {
    const auto columns = static_cast<size_t>(to_.columns);
    for (int r = 0; r < rows; ++r, offset += stride) {
      std::byte padded[kRowBytes] = {};
      const std::byte* residual_codes = to_.residual_codes != nullptr ? to_.residual_codes + offset : nullptr;
      if (residual_codes != nullptr && columns != kRowBytes)
        residual_codes = static_cast<const std::byte*>(__builtin_memcpy(padded, residual_codes, columns));
      Floats steps[Vectors];
      NYBBLE_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        Floats residual = residual_codes != nullptr ? decoded(residual_codes + v * kLanes) : Floats{};
        if (to_.residual != nullptr) residual = load_first(to_.residual + offset + v * kLanes, lanes_used(v));
        steps[v] = scaled(sums[r][v], v);
        steps[v] = limited(plus_residual(grids_.sum.unit != 0 ? snapped(steps[v]) : steps[v], residual));
        if (to_.codes == nullptr)
          store_first(to_.y + offset + v * kLanes, round(steps[v]) * grids_.output.unit, lanes_used(v));
      }
      const Ints codes = codes_of(steps);
      if (to_.codes != nullptr) __builtin_memcpy(to_.codes + offset, &codes, columns);
    }
  }

  Destination to_;
  Requantization grids_;
  Floats factor_[Vectors];
  Floats bias_[Vectors];
  Floats low_;
  Floats high_;
  Ints output_zero_;
  Ints residual_zero_;
  float sum_gain_;
  float residual_gain_;
};

}  // namespace nybble::cpu::NYBBLE_ISA
