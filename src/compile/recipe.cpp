#include "compile/recipe.h"

#include <algorithm>

#include "base/error.h"

namespace nybble {
namespace {

// Layers up to this size are a small part of any model worth quantising, and have little redundancy to hide errors in.
constexpr int64_t kSmallLayer = 40'000;
constexpr int kOutputLayerBits = 6;

int64_t default_group(int bits) { return bits == 8 ? 128 : 32; }

}  // namespace

void check_quantization_options(const Options& options) {
  if (options.bits != 0 && std::ranges::find(kCodeWidths, options.bits) == kCodeWidths.end()) {
    fail("weights cannot have {} bits. Set --bits to 2, 3, 4, 5, 6 or 8.", options.bits);
  }
  if (options.group != 0 && options.group != Options::kPerChannel && options.group < kSmallestGroup) {
    fail("a group of {} weights is too small. Set --group to {} or more, or to {} for one group per output channel.",
         options.group, kSmallestGroup, Options::kPerChannel);
  }
}

std::optional<Quantization> recipe_for(const WeightFormat& stored, bool writes_output, const Options& options) {
  if (options.bits == 0 || (stored.is_coded() && !options.requantize)) return std::nullopt;
  const bool few_channels = stored.shape.channels < kSmallestGroup;
  int bits = options.bits;
  if (!options.uniform) {
    if (writes_output) bits = std::max(bits, kOutputLayerBits);
    if (few_channels || stored.shape.size() <= kSmallLayer) bits = 8;
    if (stored.is_coded()) bits = std::max(options.bits, std::min(bits, stored.bits));
  }
  int64_t group = options.group == 0 ? default_group(bits) : options.group;
  if (few_channels || options.group == Options::kPerChannel) group = kWholeRow;
  return Quantization{bits, group, options.symmetric};
}

}  // namespace nybble
