// Codes of 1 to 8 bits laid end to end, lowest bits first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace nybble {

void read_bit_stream(const std::byte* stream, int64_t first_bit, int bits, std::span<uint8_t> codes);

// The stream must be zero where the codes go.
void write_bit_stream(std::span<const uint8_t> codes, int bits, std::byte* stream, int64_t first_bit);

}  // namespace nybble
