#pragma once

#include <map>
#include <string_view>

#include "quant/block_types.h"

namespace nybble::test {

// In hundredths of its stored size. The kernels have whole bytes for a group's multiple, 16 bits for a scale, and no
// codes in base 3. Without codebooks, as on a GPU, they have a code for each weight.
inline size_t most_packed_percent(const BlockType& type, size_t usual, bool has_codebooks) {
  using Percents = std::map<std::string_view, size_t>;
  static const Percents indexed = {{"IQ3_XXS", 110}, {"IQ2_S", 111}, {"IQ2_XS", 123},
                                   {"IQ2_XXS", 113}, {"IQ1_M", 119}, {"IQ1_S", 118}};
  static const Percents widened = {{"IQ3_S", 128},   {"IQ3_XXS", 144}, {"IQ2_S", 143}, {"IQ2_XS", 158},
                                   {"IQ2_XXS", 165}, {"IQ1_M", 209},   {"IQ1_S", 153}, {"Q1_0", 191}};
  static const Percents others = {{"TQ1_0", 126}, {"MXFP4", 107}, {"NVFP4", 112}};
  const Percents& percents = type.codebook == Codebook::none ? others : has_codebooks ? indexed : widened;
  const auto found = percents.find(type.name);
  return found != percents.end() ? found->second : usual;
}

}  // namespace nybble::test
