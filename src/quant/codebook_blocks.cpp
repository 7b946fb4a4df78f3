// A block has 256 weights: 32 octets, four to a group of 32. A group's stored multiple m stands for 2m + 1.
#include "quant/codebook_blocks.h"

#include <bit>

#include "base/elements.h"
#include "quant/codebooks.h"

namespace nybble::codebook_blocks {
namespace {

constexpr ptrdiff_t kOctets = 32;
constexpr uint64_t kOnes = 0x0101010101010101;

// Each of the eight fields of `Width` bits to a byte.
template <int Width>
uint64_t spread(uint64_t fields) {
  const auto mask = [](int bits, uint64_t places) { return ((uint64_t{1} << bits) - 1) * places; };
  fields = (fields | fields << (32 - 4 * Width)) & mask(4 * Width, 0x0000000100000001);
  fields = (fields | fields << (16 - 2 * Width)) & mask(2 * Width, 0x0001000100010001);
  return (fields | fields << (8 - Width)) & mask(Width, kOnes);
}

// Seven signs are stored, and the eighth makes the count of negative weights even.
unsigned with_parity(unsigned signs) { return (signs & 127) | (std::popcount(signs & 127) & 1) << 7; }

uint64_t iq2_octet(uint16_t entry, unsigned signs) { return spread<2>(entry) | spread<1>(signs) << 2; }

uint64_t iq3_octet(uint16_t first, uint16_t second, unsigned signs) {
  return spread<4>(first | uint32_t{second} << 16) | spread<1>(signs) << 3;
}

template <class Octet>
void write_octets(uint8_t* codes, const Octet& octet) {
  for (ptrdiff_t index = 0; index < kOctets; ++index) store_unaligned<uint64_t>(codes + 8 * index, octet(index));
}

template <class Multiple>
BlockLevels odd_multiples(uint16_t scale, ptrdiff_t groups, const Multiple& multiple) {
  BlockLevels levels = {scale};
  for (ptrdiff_t group = 0; group < groups; ++group)
    levels.multiples[group] = static_cast<int8_t>(2 * multiple(group) + 1);
  return levels;
}

uint16_t half_at(const uint8_t* bytes, ptrdiff_t index = 0) { return load_unaligned<uint16_t>(bytes + 2 * index); }
int nibble_at(const uint8_t* bytes, ptrdiff_t index) { return bytes[index / 2] >> (index % 2 * 4) & 15; }

// A group's word has seven signs for each octet, and then its multiple.
unsigned signs_in_word(const uint8_t* word, ptrdiff_t octet) {
  return with_parity(load_unaligned<uint32_t>(word) >> (octet % 4 * 7));
}

}  // namespace

// Scale, 32 low bytes of entries, and for each group 16 bits: four entries' top 3, a multiple of 3, and the sign of the
// shift. A group that is shifted down is the negative of its mirror image shifted up, which saves a bit of each code.
void read_iq1_s(const uint8_t* block, uint8_t* codes) {
  write_octets(codes, [&](ptrdiff_t octet) {
    const unsigned rest = half_at(block + 34, octet / 4);
    const uint64_t places = spread<2>(kIq1Codebook[block[2 + octet] | (rest >> (octet % 4 * 3) & 7) << 8]);
    return rest >> 15 != 0 ? 2 * kOnes - places : places;
  });
}

BlockLevels iq1_s_levels(const uint8_t* block) {
  return odd_multiples(half_at(block), 8, [&](ptrdiff_t group) {
    const int rest = half_at(block + 34, group);
    return rest >> 15 != 0 ? ~(rest >> 12 & 7) : rest >> 12 & 7;
  });
}

// 32 low bytes of entries, a nibble for each with its top 3 bits and the sign of its shift, and four times 16 bits:
// four multiples of 3, and a nibble of the scale.
void read_iq1_m(const uint8_t* block, uint8_t* codes) {
  write_octets(codes, [&](ptrdiff_t octet) {
    const int rest = nibble_at(block + 32, octet);
    return spread<2>(kIq1Codebook[block[octet] | (rest & 7) << 8]) | (rest >= 8 ? 4 * kOnes : 0);
  });
}

BlockLevels iq1_m_levels(const uint8_t* block) {
  uint16_t scale = 0;
  for (int part = 0; part < 4; ++part) scale |= half_at(block + 48, part) >> 12 << 4 * part;
  return odd_multiples(scale, 16,
                       [&](ptrdiff_t group) { return half_at(block + 48, group / 4) >> (group % 4 * 3) & 7; });
}

// Scale, and for each group four entries and a word.
void read_iq2_xxs(const uint8_t* block, uint8_t* codes) {
  write_octets(codes, [&](ptrdiff_t octet) {
    const uint8_t* const group = block + 2 + octet / 4 * 8;
    return iq2_octet(kIq2XxsCodebook[group[octet % 4]], signs_in_word(group + 4, octet));
  });
}

BlockLevels iq2_xxs_levels(const uint8_t* block) {
  return odd_multiples(half_at(block), 8, [&](ptrdiff_t group) { return block[9 + 8 * group] >> 4; });
}

// Scale, for each octet 9 bits of entry and 7 signs, and 16 nibbles of multiples.
void read_iq2_xs(const uint8_t* block, uint8_t* codes) {
  write_octets(codes, [&](ptrdiff_t octet) {
    const unsigned stored = half_at(block + 2, octet);
    return iq2_octet(kIq2XsCodebook[stored & 511], with_parity(stored >> 9));
  });
}

BlockLevels iq2_xs_levels(const uint8_t* block) {
  return odd_multiples(half_at(block), 16, [&](ptrdiff_t group) { return nibble_at(block + 66, group); });
}

// Scale, 32 low bytes of entries, 32 bytes of signs, the entries' top 2 bits, and 16 nibbles of multiples.
void read_iq2_s(const uint8_t* block, uint8_t* codes) {
  write_octets(codes, [&](ptrdiff_t octet) {
    const int top = block[66 + octet / 4] >> (octet % 4 * 2) & 3;
    return iq2_octet(kIq2SCodebook[block[2 + octet] | top << 8], block[34 + octet]);
  });
}

BlockLevels iq2_s_levels(const uint8_t* block) {
  return odd_multiples(half_at(block), 16, [&](ptrdiff_t group) { return nibble_at(block + 74, group); });
}

// Scale, 64 entries, and a word for each group.
void read_iq3_xxs(const uint8_t* block, uint8_t* codes) {
  write_octets(codes, [&](ptrdiff_t octet) {
    const uint8_t* const entries = block + 2 + 2 * octet;
    return iq3_octet(kIq3XxsCodebook[entries[0]], kIq3XxsCodebook[entries[1]],
                     signs_in_word(block + 66 + octet / 4 * 4, octet));
  });
}

BlockLevels iq3_xxs_levels(const uint8_t* block) {
  return odd_multiples(half_at(block), 8, [&](ptrdiff_t group) { return block[69 + 4 * group] >> 4; });
}

// Scale, 64 low bytes of entries, their top bits, 32 bytes of signs, and 8 nibbles of multiples.
void read_iq3_s(const uint8_t* block, uint8_t* codes) {
  const auto entry = [&](ptrdiff_t index) {
    return kIq3SCodebook[block[2 + index] | (block[66 + index / 8] >> index % 8 & 1) << 8];
  };
  write_octets(codes,
               [&](ptrdiff_t octet) { return iq3_octet(entry(2 * octet), entry(2 * octet + 1), block[74 + octet]); });
}

BlockLevels iq3_s_levels(const uint8_t* block) {
  return odd_multiples(half_at(block), 8, [&](ptrdiff_t group) { return nibble_at(block + 106, group); });
}

}  // namespace nybble::codebook_blocks
