// Readers for the IQ types whose weights come in vectors from a codebook. Each weight becomes a scalar code: its place
// among the type's few magnitudes, and above that its sign.
#pragma once

#include "quant/block_types.h"

namespace nybble::codebook_blocks {

// All are 8 times too large, but for IQ3_XXS's, which are twice, and IQ3_S's.
constexpr CodeTable kIq1STable = {-7, 1, 9};
constexpr CodeTable kIq1MTable = {-7, 1, 9, 0, -9, -1, 7};
constexpr CodeTable kIq2Table = {8, 25, 43, 0, -8, -25, -43};
constexpr CodeTable kIq3XxsTable = {2, 6, 10, 14, 18, 22, 26, 31, -2, -6, -10, -14, -18, -22, -26, -31};
constexpr CodeTable kIq3STable = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};

void read_iq1_s(const uint8_t* block, uint8_t* codes);
void read_iq1_m(const uint8_t* block, uint8_t* codes);
void read_iq2_xxs(const uint8_t* block, uint8_t* codes);
void read_iq2_xs(const uint8_t* block, uint8_t* codes);
void read_iq2_s(const uint8_t* block, uint8_t* codes);
void read_iq3_xxs(const uint8_t* block, uint8_t* codes);
void read_iq3_s(const uint8_t* block, uint8_t* codes);

BlockLevels iq1_s_levels(const uint8_t* block);
BlockLevels iq1_m_levels(const uint8_t* block);
BlockLevels iq2_xxs_levels(const uint8_t* block);
BlockLevels iq2_xs_levels(const uint8_t* block);
BlockLevels iq2_s_levels(const uint8_t* block);
BlockLevels iq3_xxs_levels(const uint8_t* block);
BlockLevels iq3_s_levels(const uint8_t* block);

}  // namespace nybble::codebook_blocks
