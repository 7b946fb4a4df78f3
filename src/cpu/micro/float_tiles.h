// The loops of the float product, for any policy like FloatWeights.
#pragma once

#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {

constexpr int kDepthPerTurn = 2;
// So that two tiles are enough to fetch as many weights as one of them reads.
constexpr int kPrefetchesPerTurn = (kFloatTileVectors * kVectorBytes + kCacheLine - 1) / kCacheLine;

struct FloatWeights {
  static constexpr int kBytes = 4;
  static constexpr int kRows = kFloatTileRows;
  NYBBLE_INLINE static Floats read(const std::byte* address) { return load(address); }
  NYBBLE_INLINE static Floats repeat(const float* x) { return splat(*x); }
  NYBBLE_INLINE static Floats multiply_add(Floats x, Floats weights, Floats sums) { return fma(x, weights, sums); }
};

template <class Weights, int Rows, int Vectors>
NYBBLE_INLINE void add_products(const float* const (&x)[Rows], int64_t k, const std::byte*& weights,
                                Floats (&sums)[Rows][Vectors]) {
  Floats w[Vectors];
  NYBBLE_UNROLL
  for (int v = 0; v < Vectors; ++v, weights += kLanes * Weights::kBytes) w[v] = Weights::read(weights);
  NYBBLE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Floats value = Weights::repeat(x[r] + k);
    NYBBLE_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[r][v] = Weights::multiply_add(value, w[v], sums[r][v]);
  }
}

template <class Weights, int Rows, int Vectors>
NYBBLE_INLINE void add_run(const std::byte* const* sources, int64_t end, int64_t length, const std::byte*& weights,
                           Prefetcher& prefetcher, Floats (&sums)[Rows][Vectors]) {
  const float* x[Rows];
  NYBBLE_UNROLL
  for (int r = 0; r < Rows; ++r) x[r] = reinterpret_cast<const float*>(sources[r] + end);
  // Counting up to zero saves the register that a bound would take.
  int64_t k = -length;
  if (length % kDepthPerTurn != 0) add_products<Weights>(x, k++, weights, sums);
  for (; k != 0; k += kDepthPerTurn) {
    NYBBLE_UNROLL
    for (int i = 0; i < kPrefetchesPerTurn; ++i) prefetcher.turn();
    add_products<Weights>(x, k, weights, sums);
    add_products<Weights>(x, k + 1, weights, sums);
  }
}

// Tiles of one height share a call, which is a large part of a shallow tile's work.
template <class Weights, int Rows, int Vectors>
[[gnu::noinline]] void multiply_tiles(const Strip& strip, const Epilogue<Vectors>& epilogue, int64_t first_row,
                                      int64_t end_row, Prefetcher& shared_prefetcher) {
  Prefetcher prefetcher = shared_prefetcher;
  const int64_t end = strip.offset + strip.length * int64_t{sizeof(float)};
  for (int64_t row = first_row; row != end_row; row += Rows) {
    Floats sums[Rows][Vectors];
    begin_tile(strip, epilogue, row, sums);
    const std::byte* weights = strip.weights;
    const std::byte* const* sources = strip.sources.entries + row;
    for (int64_t taps = strip.taps; taps > 0; --taps, sources += strip.sources.stride)
      add_run<Weights>(sources, end, strip.length, weights, prefetcher, sums);
    end_tile(strip, epilogue, row, sums);
  }
  shared_prefetcher = prefetcher;
}

// One row, and the first `Streams` panels, which are full.
template <class Weights, int Streams>
void multiply_full_streams(const Strip& strip) {
  Floats sums[Streams][1][kFloatTileVectors] = {};
  const std::byte* weights[Streams];
  NYBBLE_UNROLL
  for (int s = 0; s < Streams; ++s) weights[s] = strip.weights + s * strip.stream_bytes;
  for (int64_t tap = 0; tap < strip.taps; ++tap) {
    const float* const x[] = {
        reinterpret_cast<const float*>(strip.sources.entries[tap * strip.sources.stride] + strip.offset)};
    for (int64_t k = 0; k < strip.length; ++k) {
      NYBBLE_UNROLL
      for (int s = 0; s < Streams; ++s) add_products<Weights>(x, k, weights[s], sums[s]);
    }
  }
  NYBBLE_UNROLL
  for (int s = 0; s < Streams; ++s)
    Epilogue<kFloatTileVectors>(strip.destination, s * strip.stream_columns).write(sums[s], 0, 0);
}

// Of the panel `first_column` columns into the destination.
template <class Weights>
void multiply_panel(const Strip& strip, int64_t first_column) {
  Prefetcher prefetcher(
      strip, tile_count(strip.rows, Weights::kRows) * strip.taps * (strip.length / kDepthPerTurn) * kPrefetchesPerTurn);
  with_constant<kFloatTileVectors>(
      tile_count(strip.destination.columns - first_column, kLanes), [&]<int Vectors>(Constant<Vectors>) {
        const Epilogue<Vectors> epilogue(strip.destination, first_column);
        for_each_height<Weights::kRows>(strip.rows, [&]<int Rows>(Constant<Rows>, int64_t first, int64_t end) {
          multiply_tiles<Weights, Rows>(strip, epilogue, first, end, prefetcher);
        });
      });
}

template <class Weights>
void multiply_floats(const Strip& strip) {
  if (strip.streams == 1) return multiply_panel<Weights>(strip, 0);
  const int last = strip.streams - 1;
  const bool ends_short = strip.destination.columns - last * strip.stream_columns < kFloatTileVectors * kLanes;
  with_constant<kMostStreams>(ends_short ? last : strip.streams,
                              [&]<int Streams>(Constant<Streams>) { multiply_full_streams<Weights, Streams>(strip); });
  if (!ends_short) return;
  Strip rest = strip;
  rest.weights += last * strip.stream_bytes;
  multiply_panel<Weights>(rest, last * strip.stream_columns);
}

}  // namespace nybble::cpu::NYBBLE_ISA
