// A tile of a product whose right side is not packed, such as a KV cache.
#pragma once

#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {

// A few rows read a KV cache as fast as memory can deliver it, but in several passes over each line. So that memory is
// never idle, each step fetches as many bytes as it reads, in order: the values during the keys, and then the next
// keys.
template <int64_t Bytes>
NYBBLE_INLINE void fetch_ahead(const std::byte* address) {
  NYBBLE_UNROLL
  for (int byte = 0; byte < Bytes; byte += kCacheLine) __builtin_prefetch(address + byte, 0, 2);
}

struct FloatCache {
  static constexpr int64_t kBytes = 4;
  NYBBLE_INLINE static Floats read(const std::byte* address) { return load(address); }
};

struct HalfCache {
  static constexpr int64_t kBytes = 2;
  NYBBLE_INLINE static Floats read(const std::byte* address) { return load_half(address); }
};

template <class Cache, int Rows, int Vectors>
[[gnu::noinline]] void multiply_small(const SmallProduct& product, const std::byte* upcoming,
                                      int64_t upcoming_step = Vectors * kLanes * Cache::kBytes) {
  Floats sums[Rows][Vectors];
  NYBBLE_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = Floats{};
  const std::byte* b = product.b;
  for (int64_t k = 0; k < product.depth; ++k, b += product.b_stride * Cache::kBytes) {
    fetch_ahead<Vectors * kLanes * Cache::kBytes>(upcoming + k * upcoming_step);
    Floats columns[Vectors];
    NYBBLE_UNROLL
    for (int v = 0; v < Vectors; ++v) columns[v] = Cache::read(b + v * kLanes * Cache::kBytes);
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Floats value = splat(product.a[r * product.a_stride + k]);
      NYBBLE_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = fma(value, columns[v], sums[r][v]);
    }
  }
  NYBBLE_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i)
    store(product.c + i / Vectors * product.c_stride + i % Vectors * kLanes, sums[i / Vectors][i % Vectors]);
}

}  // namespace nybble::cpu::NYBBLE_ISA
