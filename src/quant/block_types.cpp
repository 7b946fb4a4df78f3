#include "quant/block_types.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/elements.h"
#include "base/half.h"
#include "quant/bit_stream.h"
#include "quant/codebook_blocks.h"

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

void read_iq4_xs(const uint8_t* block, uint8_t* codes) { read_plane<256, 16, 4>(block + 8, codes); }
void read_nvfp4(const uint8_t* block, uint8_t* codes) { read_plane<64, 8, 4>(block + 4, codes); }

// The ternary types count from 1, and our codes of 2 bits from 2. So 3 less each, with the scale negated, is the same.
template <int Count>
void count_down(uint8_t* codes) {
  for (int i = 0; i < Count; ++i) codes[i] ^= 3;
}

// A byte is a fraction in base 3. Its first digits belong to a run of codes, its second digits to the next, and so on.
template <int Run, int Digits>
void read_trits(const uint8_t* bytes, uint8_t* codes) {
  for (int digit = 0, shift = 1; digit < Digits; ++digit, shift *= 3) {
    for (int i = 0; i < Run; ++i) codes[digit * Run + i] = (bytes[i] * shift & 255) * 3 >> 8;
  }
}

void read_tq1_0(const uint8_t* block, uint8_t* codes) {
  read_trits<32, 5>(block, codes);
  read_trits<16, 5>(block + 32, codes + 160);
  read_trits<4, 4>(block + 48, codes + 240);
  count_down<256>(codes);
}

void read_tq2_0(const uint8_t* block, uint8_t* codes) {
  read_plane<256, 32, 2>(block, codes);
  count_down<256>(codes);
}

void read_q2_0(const uint8_t* block, uint8_t* codes) {
  read_bit_stream(reinterpret_cast<const std::byte*>(block + 2), 0, 2, {codes, 64});
  count_down<64>(codes);
}

// A bit is -1 or 1.
void read_q1_0(const uint8_t* block, uint8_t* codes) {
  for (int i = 0; i < 128; ++i) codes[i] = (block[2 + i / 8] >> i % 8 & 1) * 2 + 1;
}

template <int Offset, int Sign>
float half_scale(const uint8_t* block, int /*group*/) {
  return Sign * half_to_float(load_unaligned<uint16_t>(block + Offset));
}

float mxfp4_scale(const uint8_t* block, int /*group*/) { return bfloat_to_float(power_of_two_as_bfloat(block[0])); }

// llama.cpp takes NaN for 0, and has no use for the sign.
float nvfp4_scale(const uint8_t* block, int group) {
  return block[group] == 0x7f ? 0 : float8_value(block[group] & 0x7f);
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

BlockLevels iq4_xs_levels(const uint8_t* block) {
  BlockLevels levels = scale_alone(block);
  for (int group = 0; group < 8; ++group) {
    const int low = block[4 + group / 2] >> (group % 2 * 4) & 15;
    const int high = block[2 + group / 4] >> (group % 4 * 2) & 3;
    levels.multiples[group] = static_cast<int8_t>((low | high << 4) - 32);
  }
  return levels;
}

using CodeReader = decltype(BlockType::read_codes);
using ScaleReader = decltype(BlockType::read_scale);

constexpr BlockType codebook_type(std::string_view name, Codebook codebook, int bytes, int bits, int group,
                                  CodeReader read_codes, decltype(BlockType::read_levels) read_levels,
                                  const CodeTable& table, float factor) {
  return {name, 256,   bytes,  bits,  group,   true,           read_codes, read_levels,
          6,    table, factor, false, nullptr, DType::float16, codebook};
}

constexpr BlockType ternary_type(std::string_view name, int weights, int bytes, CodeReader read_codes,
                                 ScaleReader read_scale, Codebook codebook = Codebook::none) {
  return {name, weights, bytes, 2,     weights,    true,           read_codes, nullptr,
          0,    {},      1,     false, read_scale, DType::float16, codebook};
}

constexpr BlockType float4_type(std::string_view name, int weights, int bytes, int group, CodeReader read_codes,
                                ScaleReader read_scale, DType scale_type) {
  return {name,    weights, bytes,          4,    group, true,       read_codes,
          nullptr, 0,       kDoubledFloat4, 0.5f, true,  read_scale, scale_type};
}

namespace iq = codebook_blocks;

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
    {"IQ4_XS", 256, 136, 4, 32, true, read_iq4_xs, iq4_xs_levels, 6, kIq4Table},
    // Name, codebook, bytes, bits, group, readers, table, factor.
    codebook_type("IQ3_S", Codebook::iq3_s, 110, 4, 32, iq::read_iq3_s, iq::iq3_s_levels, iq::kIq3STable, 1),
    codebook_type("IQ3_XXS", Codebook::iq3_xxs, 98, 4, 32, iq::read_iq3_xxs, iq::iq3_xxs_levels, iq::kIq3XxsTable,
                  0.5f),
    codebook_type("IQ2_S", Codebook::iq2_s, 82, 3, 16, iq::read_iq2_s, iq::iq2_s_levels, iq::kIq2Table, 0.125f),
    codebook_type("IQ2_XS", Codebook::iq2_xs, 74, 3, 16, iq::read_iq2_xs, iq::iq2_xs_levels, iq::kIq2Table, 0.125f),
    codebook_type("IQ2_XXS", Codebook::iq2_xxs, 66, 3, 32, iq::read_iq2_xxs, iq::iq2_xxs_levels, iq::kIq2Table, 0.125f),
    codebook_type("IQ1_M", Codebook::iq1_m, 56, 3, 16, iq::read_iq1_m, iq::iq1_m_levels, iq::kIq1MTable, 0.125f),
    codebook_type("IQ1_S", Codebook::iq1_s, 50, 2, 32, iq::read_iq1_s, iq::iq1_s_levels, iq::kIq1STable, 0.125f),
    // Name, weights, bytes, and for the 4-bit floats a group.
    ternary_type("TQ1_0", 256, 54, read_tq1_0, half_scale<52, -1>),
    ternary_type("TQ2_0", 256, 66, read_tq2_0, half_scale<64, -1>),
    ternary_type("Q2_0", 64, 18, read_q2_0, half_scale<0, -1>),
    ternary_type("Q1_0", 128, 18, read_q1_0, half_scale<0, 1>, Codebook::signs),
    float4_type("MXFP4", 32, 17, 32, read_q4<1>, mxfp4_scale, DType::bfloat16),
    float4_type("NVFP4", 64, 36, 16, read_nvfp4, nvfp4_scale, DType::float16),
    {"F8_E4M3", 1, 1, 8, kWholeRow, true, nullptr, nullptr},
});

}  // namespace

std::span<const BlockType> block_types() { return kBlockTypes; }

const BlockType* find_block_type(std::string_view name) {
  const auto* const found = std::ranges::find(kBlockTypes, name, &BlockType::name);
  return found != kBlockTypes.end() ? found : nullptr;
}

}  // namespace nybble
