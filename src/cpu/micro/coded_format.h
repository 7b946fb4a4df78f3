// How coded weights are packed for the CPU.
#pragma once

#include <cstdint>

namespace nybble::cpu {

// A panel of coded weights is two vectors of output channels wide. Its depth is cut into blocks, each of which shares
// one scale in the weights and one in the activations. A block is made of units.
//
// A unit is 16 weights deep: 8 vectors of bytes, in which vector 2 * q + v holds, for each channel of the panel's
// vector v, the four codes from depth 4 * q. Codes are split into planes of 8, 4, 2 or 1 bits, lowest bits first, so
// that none straddles a byte. A plane of w bits takes w stored vectors, with vector i in field i % (8 / w) of stored
// vector i / (8 / w).
//
// A group's levels are two vectors of scales and, unless it is symmetric, two of offsets. Where several groups
// share those, each has a byte for each channel to multiply the scale by, and another for the offset, or both as
// nibbles.
constexpr int kUnitDepth = 16;
constexpr int kUnitVectors = 8;
constexpr int kCodedPanelVectors = 2;
constexpr int kLongestBlock = 128;
// By the bits of a code. The other plane has the rest.
constexpr int kLowPlaneBits[] = {0, 0, 2, 2, 4, 4, 4, 0, 8};

struct BlockPlace {
  int32_t levels;  // Bytes from the start of the panel.
  int32_t multiples;
  int32_t codes;
};

enum class Multiples : uint8_t { none, bytes, nibbles };

// In place of planes, a unit may have an index for each quad of codes, or for each two quads of a channel, in the order
// of the vectors that they start. Each lane has their low bytes, in one or two stored vectors. Then comes a plane with
// the codes' top bits, which are signs, and then one or two bytes for each lane with the indices' high bits.
struct CodebookFormat {
  // A byte for each code of a quad. For two quads, the second's codes are the high nibbles.
  const uint32_t* entries = nullptr;
  int quads = 0;      // Of an entry. With none, there are no indices, and the rest of each code is 1.
  int high_bits = 0;  // Of an index.
  bool has_signs = false;

  constexpr bool is_used() const { return quads != 0 || has_signs; }
  // What each lane of a unit has.
  constexpr int indices() const { return quads != 0 ? kUnitVectors / quads : 0; }
  constexpr int high_bytes() const { return indices() * high_bits / 8; }
  constexpr int lane_bytes() const { return indices() + (has_signs ? 4 : 0) + high_bytes(); }
};

struct CodedFormat {
  int bits = 0;
  int units = 0;  // In each block.
  bool half_levels = false;
  bool symmetric = false;
  Multiples multiples = Multiples::none;
  int zero = 0;  // The code that a group's offset stands for.
  // Unless 0, each code stands for the byte at its place in the table, and those are summed as codes of this width.
  int table_bits = 0;
  uint8_t table[16] = {};
  // Activations may be -128, as those on a grid are.
  bool is_full_range = false;
  // No code is above 128, so a pair of products cannot saturate 16 bits.
  bool has_low_codes = false;
  bool is_float8 = false;  // Such codes are only decoded.
  CodebookFormat codebook = {};
};

}  // namespace nybble::cpu
