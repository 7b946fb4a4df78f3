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

}  // namespace nybble::cpu
