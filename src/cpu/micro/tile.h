// What the float and integer products share: cutting a strip into register tiles, and the ends of a tile's life.
#pragma once

#include "cpu/micro/routines.h"
#include "cpu/simd/simd.h"

namespace nybble::cpu::NYBBLE_ISA {

constexpr int kCacheLine = 64;

// A float product's sums, one row of weights and one activation fill the registers. Without a fused instruction, each
// product takes a register too.
constexpr int kFloatTileVectors = kRegisters / 8;
constexpr int kFloatTileRows = kLanes == 4 && kRegisters == 16 ? 4 : 6;

template <int Rows, int Vectors>
NYBBLE_INLINE void copy_tile(const Floats (&from)[Rows][Vectors], Floats (&to)[Rows][Vectors]) {
  NYBBLE_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) to[i / Vectors][i % Vectors] = from[i / Vectors][i % Vectors];
}

// A Destination's per-column values for `Vectors` vectors from `first_column`, loaded once for all rows.
template <int Vectors>
class Epilogue {
 public:
  NYBBLE_INLINE explicit Epilogue(const Destination& to, int64_t first_column = 0)
      : low_(splat(to.low)),
        high_(splat(to.high)),
        y_(to.y + first_column),
        residual_(to.residual != nullptr ? to.residual + first_column : nullptr),
        columns_(static_cast<int>(smaller<int64_t>(to.columns - first_column, Vectors * kLanes))) {
    NYBBLE_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const int64_t column = first_column + v * kLanes;
      factor_[v] = to.factors != nullptr ? read(to.factors + column, v) : splat(1);
      bias_[v] = to.bias != nullptr ? read(to.bias + column, v) : Floats{};
    }
  }

  // Finishes the first `rows` rows, which start `offset` floats into y and lie `stride` apart.
  template <int Rows>
  NYBBLE_INLINE void write(const Floats (&sums)[Rows][Vectors], int64_t offset, int64_t stride, int rows = Rows) const {
    if (columns_ != Vectors * kLanes) {
      Floats copy[Rows][Vectors];  // Passing `sums` itself would force it out of registers on the usual path too.
      copy_tile(sums, copy);
      return write_ragged(copy, offset, stride, rows);
    }
    const Epilogue own = *this;  // The compiler knows that no store changes a local copy.
    float* y = y_ + offset;
    if (residual_ == nullptr) {
      NYBBLE_UNROLL
      for (int r = 0; r < Rows; ++r, y += stride) {
        if (r == rows) break;
        NYBBLE_UNROLL
        for (int v = 0; v < Vectors; ++v) store(y + v * kLanes, clamp(own.scaled(sums[r][v], v), own.low_, own.high_));
      }
      return;
    }
    const float* residual = residual_ + offset;
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r, y += stride, residual += stride) {
      if (r == rows) break;
      NYBBLE_UNROLL
      for (int v = 0; v < Vectors; ++v)
        store(y + v * kLanes, clamp(own.scaled(sums[r][v], v) + load(residual + v * kLanes), own.low_, own.high_));
    }
  }

  // Starts fetching the lines that `write` will touch.
  NYBBLE_INLINE void prefetch(int64_t offset) const {
    NYBBLE_UNROLL
    for (int column = 0; column < Vectors * kLanes; column += kCacheLine / 4) {
      __builtin_prefetch(y_ + offset + column, 1);
      if (residual_ != nullptr) __builtin_prefetch(residual_ + offset + column);
    }
  }

 private:
  NYBBLE_INLINE int lanes_used(int v) const {
    return columns_ <= v * kLanes ? 0 : smaller(columns_ - v * kLanes, kLanes);
  }
  NYBBLE_INLINE Floats read(const float* address, int v) const {
    return columns_ == Vectors * kLanes ? load(address) : load_first(address, lanes_used(v));
  }
  NYBBLE_INLINE Floats scaled(Floats sum, int v) const { return fma(sum, factor_[v], bias_[v]); }

  [[gnu::noinline]] void write_ragged(const Floats (*sums)[Vectors], int64_t offset, int64_t stride, int rows) const {
    for (int r = 0; r < rows; ++r, offset += stride) {
      for (int v = 0; v < Vectors; ++v) {
        Floats value = scaled(sums[r][v], v);
        if (residual_ != nullptr) value += load_first(residual_ + offset + v * kLanes, lanes_used(v));
        store_first(y_ + offset + v * kLanes, clamp(value, low_, high_), lanes_used(v));
      }
    }
  }

  Floats factor_[Vectors];
  Floats bias_[Vectors];
  Floats low_;
  Floats high_;
  float* y_;
  const float* residual_;
  int columns_;
};

// Fetches a strip's upcoming weights into the level-2 cache, a little on each of `turns`, so that memory is busy
// while the arithmetic units are.
class Prefetcher {
 public:
  template <class AnyStrip>
  NYBBLE_INLINE Prefetcher(const AnyStrip& strip, int64_t turns)
      : next_(strip.upcoming != nullptr ? strip.upcoming : strip.weights) {
    if (turns > 0) step_ = smaller<int64_t>((strip.upcoming_bytes + turns - 1) / turns, kCacheLine);
  }

  NYBBLE_INLINE void turn() {
    __builtin_prefetch(next_, 0, 2);
    next_ += step_;
  }

 private:
  const std::byte* next_;
  int64_t step_ = 0;
};

template <int Rows, int Vectors>
NYBBLE_INLINE void begin_tile(const Strip& strip, const Epilogue<Vectors>& epilogue, int64_t row,
                              Floats (&sums)[Rows][Vectors]) {
  if (strip.is_first_slab) {
    NYBBLE_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = Floats{};
  } else {
    const float* partial = strip.partial + row * Vectors * kLanes;
    NYBBLE_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = load(partial + i * kLanes);
  }
  // The processor foresees rows that follow one another.
  if (!strip.is_last_slab || strip.destination.stride <= Vectors * kLanes) return;
  NYBBLE_UNROLL
  for (int r = 0; r < Rows; ++r) epilogue.prefetch((row + r) * strip.destination.stride);
}

template <int Rows, int Vectors>
NYBBLE_INLINE void end_tile(const Strip& strip, const Epilogue<Vectors>& epilogue, int64_t row,
                            const Floats (&sums)[Rows][Vectors]) {
  if (strip.is_last_slab) return epilogue.write(sums, row * strip.destination.stride, strip.destination.stride);
  float* partial = strip.partial + row * Vectors * kLanes;
  NYBBLE_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) store(partial + i * kLanes, sums[i / Vectors][i % Vectors]);
}

template <int N>
struct Constant {
  static constexpr int kValue = N;
};

// Calls visit(Constant<value>) for a value from 1 to Most.
template <int Most, class Visit>
NYBBLE_INLINE void with_constant(int64_t value, Visit visit) {
  if constexpr (Most > 1) {
    if (value < Most) return with_constant<Most - 1>(value, visit);
  }
  visit(Constant<Most>());
}

constexpr int64_t tile_count(int64_t rows, int64_t most_rows) { return (rows + most_rows - 1) / most_rows; }

// Cuts rows into tiles of nearly equal height, since a short last one would not fill the pipeline. Calls
// tiles(Constant<height>, first row, end row) for the taller ones and then for the others.
template <int MostRows, class Tiles>
NYBBLE_INLINE void for_each_height(int64_t rows, Tiles tiles) {
  const int64_t count = tile_count(rows, MostRows);
  int64_t height = tile_count(rows, count);
  int64_t end = (rows - count * (height - 1)) * height;
  for (int64_t first = 0; first != rows; first = end, end = rows, --height)
    with_constant<MostRows>(height, [&](auto constant) { tiles(constant, first, end); });
}

// Calls tile(Constant<height>, first row) for each of those.
template <int MostRows, class Tile>
NYBBLE_INLINE void for_each_tile(int64_t rows, Tile tile) {
  for_each_height<MostRows>(rows, [&]<int Rows>(Constant<Rows> height, int64_t first, int64_t end) {
    for (int64_t row = first; row != end; row += Rows) tile(height, row);
  });
}

}  // namespace nybble::cpu::NYBBLE_ISA
