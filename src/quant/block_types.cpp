#include "quant/block_types.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/elements.h"

namespace nybble {
namespace {

constexpr uint16_t kHalfSign = 0x8000;
constexpr uint64_t kEachByte = 0x0101010101010101;

// Codes are split into fields. A plane holds one field of each of `Count` codes, in runs of `Run` bytes: the lowest
// `Width` bits of a run's bytes belong to `Run` codes in order, the next bits to the next `Run` codes, and so on.
// The plane with the lowest field comes first, and clears the codes' other bits.
template <int Count, int Run, int Width, int To = 0>
void read_plane(const uint8_t* plane, uint8_t* codes) {
  constexpr int kFields = 8 / Width;
  for (int first = 0; first < Count; first += Run) {
    const uint8_t* const run = plane + first / (Run * kFields) * Run;
    const int shift = first / Run % kFields * Width;
    for (int i = 0; i < Run; i += 8) {
      const uint64_t fields = (load_unaligned<uint64_t>(run + i) >> shift & kEachByte * ((1 << Width) - 1)) << To;
      store_unaligned(codes + first + i, To == 0 ? fields : fields | load_unaligned<uint64_t>(codes + first + i));
    }
  }
}

template <int Offset>
void read_q4(const uint8_t* block, uint8_t* codes) {
  read_plane<32, 16, 4>(block + Offset, codes);
}

template <int Offset>
void read_q5(const uint8_t* block, uint8_t* codes) {
  read_q4<Offset + 4>(block, codes);
  const auto top_bits = load_unaligned<uint32_t>(block + Offset);
  for (int i = 0; i < 32; ++i) codes[i] |= (top_bits >> i & 1) << 4;
}

void read_q8(const uint8_t* block, uint8_t* codes) {
  for (int i = 0; i < 32; i += 8)
    store_unaligned(codes + i, load_unaligned<uint64_t>(block + 2 + i) ^ kEachByte * 0x80);
}

void read_q2_k(const uint8_t* block, uint8_t* codes) { read_plane<256, 32, 2>(block + 16, codes); }

void read_q3_k(const uint8_t* block, uint8_t* codes) {
  read_plane<256, 32, 2>(block + 32, codes);
  read_plane<256, 32, 1, 2>(block, codes);
}

void read_q4_k(const uint8_t* block, uint8_t* codes) { read_plane<256, 32, 4>(block + 16, codes); }

void read_q5_k(const uint8_t* block, uint8_t* codes) {
  read_plane<256, 32, 4>(block + 48, codes);
  read_plane<256, 32, 1, 4>(block + 16, codes);
}

void read_q6_k(const uint8_t* block, uint8_t* codes) {
  read_plane<256, 64, 4>(block, codes);
  read_plane<256, 32, 2, 4>(block + 128, codes);
}

BlockLevels scale_alone(const uint8_t* block) { return {load_unaligned<uint16_t>(block)}; }

BlockLevels scale_and_offset(const uint8_t* block) {
  return {load_unaligned<uint16_t>(block), load_unaligned<uint16_t>(block + 2)};
}

// The K types store a minimum to subtract.
BlockLevels scale_and_minimum(const uint8_t* halves) {
  BlockLevels levels = scale_and_offset(halves);
  levels.offset ^= kHalfSign;
  return levels;
}

BlockLevels q2_k_levels(const uint8_t* block) {
  BlockLevels levels = scale_and_minimum(block + 80);
  for (int group = 0; group < 16; ++group) {
    levels.multiples[group] = static_cast<int8_t>(block[group] & 15);
    levels.offset_multiples[group] = static_cast<int8_t>(block[group] >> 4);
  }
  return levels;
}

BlockLevels q3_k_levels(const uint8_t* block) {
  BlockLevels levels = scale_alone(block + 108);
  const uint8_t* const packed = block + 96;
  for (int group = 0; group < 16; ++group) {
    const int low = packed[group % 8] >> (group / 8 * 4) & 15;
    const int high = packed[8 + group % 4] >> (group / 4 * 2) & 3;
    levels.multiples[group] = static_cast<int8_t>((low | high << 4) - 32);
  }
  return levels;
}

// Also those of Q5_K.
BlockLevels q4_k_levels(const uint8_t* block) {
  BlockLevels levels = scale_and_minimum(block);
  const uint8_t* const packed = block + 4;
  for (int group = 0; group < 4; ++group) {
    levels.multiples[group] = static_cast<int8_t>(packed[group] & 63);
    levels.offset_multiples[group] = static_cast<int8_t>(packed[group + 4] & 63);
    levels.multiples[group + 4] = static_cast<int8_t>((packed[group + 8] & 15) | packed[group] >> 6 << 4);
    levels.offset_multiples[group + 4] = static_cast<int8_t>(packed[group + 8] >> 4 | packed[group + 4] >> 6 << 4);
  }
  return levels;
}

BlockLevels q6_k_levels(const uint8_t* block) {
  BlockLevels levels = scale_alone(block + 208);
  std::memcpy(levels.multiples, block + 192, 16);
  return levels;
}

constexpr CodeTable kIq4Table = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

// Name, weights, bytes, bits, group, symmetric, readers, bits of a multiple, table.
constexpr auto kBlockTypes = std::to_array<BlockType>({
    {"Q4_0", 32, 18, 4, 32, true, read_q4<2>, scale_alone},
    {"Q4_1", 32, 20, 4, 32, false, read_q4<4>, scale_and_offset},
    {"Q5_0", 32, 22, 5, 32, true, read_q5<2>, scale_alone},
    {"Q5_1", 32, 24, 5, 32, false, read_q5<4>, scale_and_offset},
    {"Q8_0", 32, 34, 8, 32, true, read_q8, scale_alone},
    {"Q2_K", 256, 84, 2, 16, false, read_q2_k, q2_k_levels, 4},
    {"Q3_K", 256, 110, 3, 16, true, read_q3_k, q3_k_levels, 6},
    {"Q4_K", 256, 144, 4, 32, false, read_q4_k, q4_k_levels, 6},
    {"Q5_K", 256, 176, 5, 32, false, read_q5_k, q4_k_levels, 6},
    {"Q6_K", 256, 210, 6, 16, true, read_q6_k, q6_k_levels, 8},
    {"IQ4_NL", 32, 18, 4, 32, true, read_q4<2>, scale_alone, 0, kIq4Table},
});

}  // namespace

std::span<const BlockType> block_types() { return kBlockTypes; }

const BlockType* find_block_type(std::string_view name) {
  const auto* const found = std::ranges::find(kBlockTypes, name, &BlockType::name);
  return found != kBlockTypes.end() ? found : nullptr;
}

}  // namespace nybble
