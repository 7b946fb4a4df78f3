#include "gpu/weight_layout.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/byte_count.h"
#include "base/error.h"
#include "base/shape.h"

namespace nybble::gpu {
namespace {

// Levels lie on a regular grid along k, so that a kernel finds them with one division by a constant. A group that is
// longer than the grid's step has its levels repeated.
int64_t span_for(const WeightFormat& format, int64_t padded_channels) {
  if (!format.is_coded() || format.groups_per_row() <= 1) return 0;
  if (format.shape.taps == 1) return format.scale.group;
  return format.scale.group >= format.shape.channels ? padded_channels : std::gcd(format.scale.group, padded_channels);
}

// More padding may allow longer spans, and so take less memory.
int64_t best_padding(const WeightFormat& format) {
  const int64_t channels = format.shape.channels;
  if (span_for(format, kQuad) == 0 || format.shape.taps == 1) return round_up(channels, kQuad);
  const auto bits = [&](int64_t padded) { return padded * format.code.bits + padded / span_for(format, padded) * 32; };
  const int64_t choices[] = {round_up(channels, kQuad), round_up(channels, kSmallestGroup),
                             round_up(channels, std::lcm(format.scale.group, kQuad))};
  return std::ranges::min(choices, {}, bits);
}

}  // namespace

WeightLayout::WeightLayout(const WeightFormat& packed, int64_t layer_groups)
    : format(packed), is_depthwise(layer_groups > 1 && packed.shape.channels == 1) {
  const int64_t groups = is_depthwise ? 1 : layer_groups;
  group_outputs = std::max<int64_t>(format.shape.rows / groups, 1);
  group_quads = divide_up(group_outputs, kQuad);
  quads = groups * group_quads;
  padded_channels = is_depthwise ? 1 : best_padding(format);
  depth = round_up(format.shape.taps * padded_channels, kQuad);

  const auto element_bits = static_cast<int64_t>(8 * size_of(format.float_type()));
  if (!format.is_coded()) {
    levels_word = multiples_word = depth * element_bits / 32;
    row_words = levels_word + 1;
    return;
  }
  span = span_for(format, padded_channels);
  spans = span == 0 ? 1 : divide_up(round_up(depth, kChunk), span);
  levels_word = divide_up(depth, kChunk) * format.code.bits;
  const int64_t levels_each = format.scale.symmetric ? 1 : 2;
  if (format.scale.has_two_levels()) {
    multiple_bits = format.scale.multiple_bits <= 4 ? 4 : 8;
    multiples_word = levels_word + spans / format.scale.groups_per_block;
  } else {
    multiples_word = levels_word + divide_up(spans * levels_each * element_bits, 32);
  }
  row_words = multiples_word + divide_up(spans * levels_each * multiple_bits, 32) + 1;
}

WeightLayout WeightLayout::of(const Op& op, WeightFormat packed) {
  const auto* const stack = std::get_if<Experts>(&op);
  if (stack == nullptr) return {packed, group_count(op)};
  packed.shape.rows /= stack->experts;
  WeightLayout layout(packed, 1);
  layout.quads = stack->experts * layout.panels() * kPanelRows / kQuad;
  return layout;
}

int64_t WeightLayout::panels() const { return divide_up(quads * kQuad, kPanelRows); }

std::vector<WeightPiece> WeightLayout::pieces(int64_t largest_bytes) const {
  constexpr int64_t kPanelQuads = kPanelRows / kQuad;
  if (panel_bytes() > largest_bytes) {
    throw DeviceError(fmt::format("{} rows of its weights take {}, and the device's largest buffer is {}", kPanelRows,
                                  bytes_text(panel_bytes()), bytes_text(largest_bytes)));
  }
  const int64_t each = divide_up(panels(), divide_up(panels(), largest_bytes / panel_bytes()));
  std::vector<WeightPiece> result;
  for (int64_t first = 0; first < panels(); first += each) {
    const int64_t count = std::min(each, panels() - first);
    result.push_back({first * kPanelQuads, std::min(count * kPanelQuads, quads - first * kPanelQuads),
                      first * panel_bytes(), count * panel_bytes()});
  }
  return result;
}

Constants WeightLayout::constants() const {
  const auto flag = [](bool holds) { return std::string(holds ? "1" : "0"); };
  Constants result = {{"W_BITS", std::to_string(format.code.bits)},
                      {"W_NARROW", flag(format.float_type() != DType::float32)}};
  if (!format.is_coded()) {
    result["W_BFLOAT"] = flag(format.float_type() == DType::bfloat16);
    return result;
  }
  result["W_ZERO"] = std::to_string(format.code.zero());
  result["W_SYMMETRIC"] = flag(format.scale.symmetric);
  result["W_SPAN"] = std::to_string(span);
  result["W_BLOCK_SPANS"] = std::to_string(format.scale.groups_per_block);
  result["W_MULTIPLE_BITS"] = std::to_string(multiple_bits);
  // So many bits may a weight have above its levels: those of a multiple and a value, and one for the offset.
  constexpr int kFloat8Bits = 9;
  const int value_bits = format.code.is_float8 ? kFloat8Bits : format.code.table ? 7 : format.code.bits;
  result["W_GROWTH"] = std::to_string(format.scale.multiple_bits + value_bits + 1);
  if (format.code.is_float8) result["W_FLOAT8"] = "1";
  if (format.code.table) {
    uint64_t halves[2];
    std::memcpy(halves, format.code.table->data(), sizeof halves);
    result["W_TABLE_LOW"] = fmt::format("{:#x}ul", halves[0]);
    result["W_TABLE_HIGH"] = fmt::format("{:#x}ul", halves[1]);
  }
  return result;
}

}  // namespace nybble::gpu
