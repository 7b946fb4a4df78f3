// A cell is a few neighbouring elements that move together, such as a pixel's channels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace nybble::cpu {

template <int64_t Bytes>
struct FixedCell {
  static constexpr int64_t bytes() { return Bytes; }
  static void copy(std::byte* target, const std::byte* source) { std::memcpy(target, source, Bytes); }
};

// Of `Bytes` to twice as many, as two parts that overlap.
template <int64_t Bytes>
struct ShortCell {
  int64_t size;
  int64_t bytes() const { return size; }
  void copy(std::byte* target, const std::byte* source) const {
    std::memcpy(target, source, Bytes);
    std::memcpy(target + size - Bytes, source + size - Bytes, Bytes);
  }
};

struct AnyCell {
  int64_t size;
  int64_t bytes() const { return size; }
  void copy(std::byte* target, const std::byte* source) const { std::memcpy(target, source, size); }
};

// Calls visit(one of those). memcpy of a size that the compiler does not know is a call, which a short cell cannot
// afford.
template <class Visit>
void with_cell(int64_t bytes, const Visit& visit) {
  switch (bytes) {
    case 1: return visit(FixedCell<1>());
    case 2: return visit(FixedCell<2>());
    case 3: return visit(FixedCell<3>());
    case 4: return visit(FixedCell<4>());
    case 8: return visit(FixedCell<8>());
    case 16: return visit(FixedCell<16>());
    default: break;
  }
  if (bytes < 4 || bytes > 128) return visit(AnyCell{bytes});
  if (bytes <= 8) return visit(ShortCell<4>{bytes});
  if (bytes <= 16) return visit(ShortCell<8>{bytes});
  if (bytes <= 32) return visit(ShortCell<16>{bytes});
  bytes <= 64 ? visit(ShortCell<32>{bytes}) : visit(ShortCell<64>{bytes});
}

}  // namespace nybble::cpu
