// Packs the units that micro/routines.h describes under CodebookFormat.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/micro/routines.h"
#include "quant/weight_format.h"

namespace nybble::cpu {

// Its entries live as long as the process.
CodebookFormat codebook_format(Codebook codebook);

// One lane of a unit, from 16 codes of that lane's channel in each of the panel's two vectors.
void pack_codebook_lane(const WeightCode& code, const uint8_t* first, const uint8_t* second, int64_t lane,
                        int64_t lanes, std::byte* unit);

}  // namespace nybble::cpu
