#include "quant/two_levels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/half.h"
#include "quant/half_levels.h"
#include "quant/range_search.h"

namespace nybble {
namespace {

constexpr int kFewestGroupsPerBlock = 6;
constexpr float kLargestMultiple = 127;

// One group's weights, and how much each one's error counts.
struct WeightedGroup {
  using Floats = std::array<float, kTwoLevelGroup>;

  Floats weights;
  Floats importance;
  int bits;

  // Each weight's nearest code, from the middle one.
  Floats steps_for(Levels levels) const {
    std::array<uint8_t, kTwoLevelGroup> codes;
    round_to_codes(weights, bits, levels, codes);
    Floats steps;
    std::ranges::transform(codes, steps.begin(),
                           [&](uint8_t code) { return static_cast<float>(code - middle_code(bits)); });
    return steps;
  }

  float best_offset(const Floats& steps, float scale) const {
    float sum = 0;
    float total = 0;
    for (size_t i = 0; i < steps.size(); ++i) {
      sum += importance[i] * (weights[i] - scale * steps[i]);
      total += importance[i];
    }
    return sum / total;
  }

  double error_of(Levels levels) const {
    const Floats steps = steps_for(levels);
    double error = 0;
    for (size_t i = 0; i < steps.size(); ++i) {
      const double left = weights[i] - (levels.scale * steps[i] + levels.offset);
      error += importance[i] * left * left;
    }
    return error;
  }
};

// Tries the multiples on both sides of the scale. The offset is fitted again to each, so a weight that outweighs the
// rest stays nearly exact.
std::array<int8_t, 2> best_multiples(const WeightedGroup& group, Levels wanted, Levels unit) {
  const auto ratio = [](float value, float of) {
    return of > 0 ? std::clamp(value / of, -kLargestMultiple, kLargestMultiple) : 0;
  };
  const WeightedGroup::Floats steps = group.steps_for(wanted);
  std::array<int8_t, 2> best = {};
  double least = std::numeric_limits<double>::infinity();
  for (const float of_scale :
       {std::floor(ratio(wanted.scale, unit.scale)), std::ceil(ratio(wanted.scale, unit.scale))}) {
    const float of_offset = std::round(ratio(group.best_offset(steps, of_scale * unit.scale), unit.offset));
    const double error = group.error_of({of_scale * unit.scale, of_offset * unit.offset});
    if (!(error < least)) continue;
    least = error;
    best = {static_cast<int8_t>(of_scale), static_cast<int8_t>(of_offset)};
  }
  return best;
}

}  // namespace

int groups_per_block_for(const WeightShape& shape) {
  if (shape.taps != 1 || shape.channels % kTwoLevelGroup != 0) return 1;
  for (int groups = kMostGroupsPerBlock; groups >= kFewestGroupsPerBlock; --groups) {
    if (shape.channels / kTwoLevelGroup % groups == 0) return groups;
  }
  return 1;
}

TwoLevelRow settle_two_levels(const WeightFormat& format, std::span<const float> weights,
                              std::span<const float> importance, std::span<Levels> levels) {
  const int groups = format.scale.groups_per_block;
  std::vector<Levels> units(format.levels_per_row());
  for (size_t group = 0; group < levels.size(); ++group) {
    Levels& unit = units[group / groups];
    unit = {std::max(unit.scale, std::abs(levels[group].scale) / kLargestMultiple),
            std::max(unit.offset, std::abs(levels[group].offset) / kLargestMultiple)};
  }
  TwoLevelRow row = {settle_half_levels(units), std::vector<BlockLevels>(units.size())};
  for (size_t group = 0; group < levels.size(); ++group) {
    WeightedGroup own = {.bits = format.code.bits};
    std::copy_n(&weights[group * kTwoLevelGroup], kTwoLevelGroup, own.weights.begin());
    own.importance.fill(1);
    if (!importance.empty()) std::copy_n(&importance[group * kTwoLevelGroup], kTwoLevelGroup, own.importance.begin());
    const Levels unit = units[group / groups];
    const auto [of_scale, of_offset] = best_multiples(own, levels[group], unit);
    levels[group] = {unit.scale * static_cast<float>(of_scale), unit.offset * static_cast<float>(of_offset)};
    BlockLevels& block = row.blocks[group / groups];
    block.scale = float_to_half(unit.scale / row.factor);
    block.offset = float_to_half(unit.offset / row.factor);
    block.multiples[group % groups] = of_scale;
    block.offset_multiples[group % groups] = of_offset;
  }
  return row;
}

void store_two_levels(const TwoLevelRow& levels, int64_t row, Weights& weights) {
  const int groups = weights.format.scale.groups_per_block;
  int64_t index = row * std::ssize(levels.blocks);
  for (const BlockLevels& block : levels.blocks) {
    store_unaligned(weights.scales.mutable_data() + 2 * index, block.scale);
    store_unaligned(weights.offsets.value().mutable_data() + 2 * index, block.offset);
    std::byte* pair = weights.multiples.value().mutable_data() + 2 * index++ * groups;
    for (int group = 0; group < groups; ++group, pair += 2) {
      pair[0] = static_cast<std::byte>(block.multiples[group]);
      pair[1] = static_cast<std::byte>(block.offset_multiples[group]);
    }
  }
}

}  // namespace nybble
