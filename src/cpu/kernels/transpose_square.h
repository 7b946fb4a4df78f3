#pragma once

#include <cstddef>
#include <cstdint>

#include "base/elements.h"

namespace nybble::cpu {

using Quad = uint32_t __attribute__((vector_size(16)));

// Transposes 4 x 4 elements of four bytes. Strides are in bytes.
inline void transpose_square(const std::byte* source, int64_t source_stride, std::byte* target, int64_t target_stride) {
  const auto line = [&](int index) { return load_unaligned<Quad>(source + index * source_stride); };
  const Quad low01 = __builtin_shufflevector(line(0), line(1), 0, 4, 1, 5);
  const Quad high01 = __builtin_shufflevector(line(0), line(1), 2, 6, 3, 7);
  const Quad low23 = __builtin_shufflevector(line(2), line(3), 0, 4, 1, 5);
  const Quad high23 = __builtin_shufflevector(line(2), line(3), 2, 6, 3, 7);
  store_unaligned(target, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
  store_unaligned(target + target_stride, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
  store_unaligned(target + 2 * target_stride, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
  store_unaligned(target + 3 * target_stride, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
}

// Makes 4 pixels of 3 channels, from 3 planes that lie `source_stride` apart.
inline void interleave_three(const std::byte* source, int64_t source_stride, std::byte* target) {
  const auto red = load_unaligned<Quad>(source);
  const auto green = load_unaligned<Quad>(source + source_stride);
  const auto blue = load_unaligned<Quad>(source + 2 * source_stride);
  const Quad red_green = __builtin_shufflevector(red, green, 0, 2, 4, 6);
  const Quad green_blue = __builtin_shufflevector(green, blue, 1, 3, 5, 7);
  const Quad blue_red = __builtin_shufflevector(blue, red, 0, 2, 5, 7);
  store_unaligned(target, __builtin_shufflevector(red_green, blue_red, 0, 2, 4, 6));
  store_unaligned(target + sizeof(Quad), __builtin_shufflevector(green_blue, red_green, 0, 2, 5, 7));
  store_unaligned(target + 2 * sizeof(Quad), __builtin_shufflevector(blue_red, green_blue, 1, 3, 5, 7));
}

}  // namespace nybble::cpu
