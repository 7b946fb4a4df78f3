#include "quant/bit_stream.h"

namespace nybble {

void read_bit_stream(const std::byte* stream, int64_t first_bit, int bits, std::span<uint8_t> codes) {
  if (codes.empty()) return;
  const std::byte* next = stream + first_bit / 8;
  uint32_t pending = std::to_integer<uint32_t>(*next++) >> first_bit % 8;
  int pending_bits = 8 - static_cast<int>(first_bit % 8);
  for (uint8_t& code : codes) {
    if (pending_bits < bits) {
      pending |= std::to_integer<uint32_t>(*next++) << pending_bits;
      pending_bits += 8;
    }
    code = pending & ((1U << bits) - 1);
    pending >>= bits;
    pending_bits -= bits;
  }
}

void write_bit_stream(std::span<const uint8_t> codes, int bits, std::byte* stream, int64_t first_bit) {
  std::byte* next = stream + first_bit / 8;
  uint32_t pending = 0;
  int pending_bits = static_cast<int>(first_bit % 8);
  for (const uint8_t code : codes) {
    pending |= static_cast<uint32_t>(code) << pending_bits;
    pending_bits += bits;
    if (pending_bits >= 8) {
      *next++ |= static_cast<std::byte>(pending);
      pending >>= 8;
      pending_bits -= 8;
    }
  }
  if (pending != 0) *next |= static_cast<std::byte>(pending);
}

}  // namespace nybble
