// The vector codebooks of GGUF's IQ types. An entry gives each of its weights' place among the type's magnitudes,
// lowest bits first: eight weights of 2 bits for IQ1 and IQ2, and four of 4 bits for IQ3.
#pragma once

#include <array>
#include <cstdint>

namespace nybble {

extern const std::array<uint16_t, 2048> kIq1Codebook;
extern const std::array<uint16_t, 256> kIq2XxsCodebook;
extern const std::array<uint16_t, 512> kIq2XsCodebook;
extern const std::array<uint16_t, 1024> kIq2SCodebook;
extern const std::array<uint16_t, 256> kIq3XxsCodebook;
extern const std::array<uint16_t, 512> kIq3SCodebook;

}  // namespace nybble
