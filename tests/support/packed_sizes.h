#pragma once

#include <map>
#include <string_view>

#include "quant/block_types.h"

namespace nybble::test {

// In hundredths of its stored size. The kernels read one code of 2 to 8 bits for each weight, and these types have
// vectors from a codebook, or fewer bits. docs/models.md has the sizes.
inline size_t most_packed_percent(const BlockType& type, size_t usual) {
  static const std::map<std::string_view, size_t> widened = {
      {"IQ3_S", 127}, {"IQ3_XXS", 143}, {"IQ2_S", 142}, {"IQ2_XS", 157}, {"IQ2_XXS", 164},
      {"IQ1_M", 208}, {"IQ1_S", 152},   {"TQ1_0", 126}, {"Q1_0", 191}, {"MXFP4", 107},   {"NVFP4", 112}};
  const auto found = widened.find(type.name);
  return found != widened.end() ? found->second : usual;
}

}  // namespace nybble::test
