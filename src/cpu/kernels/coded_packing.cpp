// Writes the panels that CodedPanels lays out.
#include <algorithm>
#include <cstring>
#include <optional>

#include "base/elements.h"
#include "base/memory.h"
#include "cpu/kernels/codebook_units.h"
#include "cpu/kernels/coded_panels.h"
#include "cpu/kernels/conv_epilogue.h"
#include "quant/half_levels.h"

namespace nybble::cpu {
namespace {

// What to divide each row's levels by to keep them in fp16; nothing if they need fp32.
std::optional<std::vector<float>> half_divisors(const Weights& weights, bool may_round) {
  std::vector<float> divisors(weights.format.shape.rows, 1.0f);
  if (weights.keeps_wide_levels) return std::nullopt;
  if (packed_level_type(weights) == DType::float16) return divisors;
  if (!may_round) return std::nullopt;
  std::vector<Levels> levels(weights.format.groups_per_row());
  for (int64_t row = 0; row < std::ssize(divisors); ++row) {
    for (int64_t group = 0; group < std::ssize(levels); ++group) levels[group] = weights.levels(row, group);
    const std::optional<float> factor = half_levels_factor(levels);
    if (!factor) return std::nullopt;
    divisors[row] = *factor;
  }
  return divisors;
}

// One lane of a unit, from 16 codes of that lane's channel in each of the panel's two vectors.
template <int Bits>
void pack_unit_lane(const uint8_t* first, const uint8_t* second, std::byte* lane, int64_t vector_bytes) {
  constexpr int kLow = kLowPlaneBits[Bits];
  constexpr int kHigh = Bits - kLow;
  constexpr uint32_t kEachByte = 0x01010101;
  uint32_t words[Bits] = {};
#pragma GCC unroll 8
  for (int vector = 0; vector < kUnitVectors; ++vector) {
    const auto quad = load_unaligned<uint32_t>((vector % 2 == 0 ? first : second) + ptrdiff_t{vector} / 2 * 4);
    words[vector * kLow / 8] |= (quad & ((1U << kLow) - 1) * kEachByte) << vector * kLow % 8;
    if constexpr (kHigh > 0)
      words[kLow + vector * kHigh / 8] |= (quad >> kLow & ((1U << kHigh) - 1) * kEachByte) << vector * kHigh % 8;
  }
#pragma GCC unroll 8
  for (int word = 0; word < Bits; ++word) store_unaligned(lane + word * vector_bytes, words[word]);
}

// Holds one thread's buffers.
class PanelPacker {
 public:
  PanelPacker(const Weights& weights, const CodedPanels& layout, DType level_type)
      : weights_(weights),
        layout_(layout),
        level_type_(level_type),
        width_(layout.grid().width),
        filled_depth_(std::ssize(layout.places()) * layout.block_length()),
        row_stride_(filled_depth_ + kAlignment),
        codes_(width_ * row_stride_) {}

  // `divisors` has one for each of the weights' rows.
  void pack(const PanelGrid::Panel& panel, std::span<const float> divisors, std::byte* target) {
    const bool has_block_levels = weights_.has_block_levels();
    std::fill(codes_.begin() + panel.columns * row_stride_, codes_.end(), 0);
    for (int64_t column = 0; column < panel.columns; ++column) {
      const int64_t row = panel.first + column;
      read_filled_codes(row, &codes_[column * row_stride_]);
      has_block_levels ? copy_block_levels(row, column, target) : store_levels(row, column, divisors[row], target);
    }
    if (layout_.format().codebook.is_used()) return pack_codebook_units(target);
    switch (weights_.format.code.bits) {
      case 2: return pack_units<2>(target);
      case 3: return pack_units<3>(target);
      case 4: return pack_units<4>(target);
      case 5: return pack_units<5>(target);
      case 6: return pack_units<6>(target);
      case 8: return pack_units<8>(target);
      default: assertion_failed("the code has kernels", __FILE_NAME__, __LINE__);
    }
  }

 private:
  // Calls visit(index, run, span) for each block.
  template <class Visit>
  void for_each_block(const Visit& visit) const {
    for (int64_t run = 0, index = 0; index < std::ssize(layout_.places()); ++run) {
      for (const BlockSpan& span : layout_.spans()) visit(index++, run, span);
    }
  }

  // A row's codes with each block filled up to its full length.
  void read_filled_codes(int64_t row, uint8_t* filled) {
    const int64_t depth = weights_.format.shape.depth();
    if (depth == filled_depth_) return weights_.read_codes(row, std::span(filled, depth));
    dense_.resize(depth);
    weights_.read_codes(row, dense_);
    for_each_block([&](int64_t index, int64_t run, const BlockSpan& span) {
      std::memcpy(filled + index * layout_.block_length(), &dense_[run * layout_.run_length() + span.first],
                  span.count);
    });
  }

  void store_levels(int64_t row, int64_t column, float divisor, std::byte* panel) const {
    int64_t stored_at = -1;
    int64_t group = 0;
    for (const BlockPlace& place : layout_.places()) {
      if (std::exchange(stored_at, place.levels) == place.levels) continue;
      const Levels levels = weights_.levels(row, group++);
      store_double(level_type_, panel + place.levels, column, levels.scale / divisor);
      if (!weights_.format.scale.symmetric)
        store_double(level_type_, panel + place.levels, width_ + column, levels.offset / divisor);
    }
  }

  // Here each group is one block of the panel.
  void copy_block_levels(int64_t row, int64_t column, std::byte* panel) const {
    const WeightFormat& format = weights_.format;
    const Multiples multiples = layout_.format().multiples;
    const BlockPlace* place = layout_.places().data();
    const int64_t blocks = std::ssize(layout_.places()) / format.scale.groups_per_block;
    for (int64_t block = 0; block < blocks; ++block, place += format.scale.groups_per_block) {
      const BlockLevels levels = weights_.block_levels(row, block);
      store_unaligned(panel + place->levels + 2 * column, levels.scale);
      if (!format.scale.symmetric) store_unaligned(panel + place->levels + 2 * (width_ + column), levels.offset);
      for (int group = 0; multiples != Multiples::none && group < format.scale.groups_per_block; ++group) {
        std::byte* const bytes = panel + place[group].multiples + column;
        const auto of_offset = static_cast<std::byte>(levels.offset_multiples[group]);
        bytes[0] = static_cast<std::byte>(levels.multiples[group]);
        if (multiples == Multiples::nibbles) {
          bytes[0] |= of_offset << 4;
        } else if (!format.scale.symmetric) {
          bytes[width_] = of_offset;
        }
      }
    }
  }

  // Calls pack(codes of the first vector, of the second, lane, lanes, unit).
  template <class Pack>
  void for_each_unit_lane(std::byte* panel, const Pack& pack) const {
    const int64_t lanes = width_ / kCodedPanelVectors;
    const int64_t stride = row_stride_;
    const int64_t unit_bytes = layout_.unit_bytes();
    const uint8_t* codes = codes_.data();
    for (const BlockPlace& place : layout_.places()) {
      for (int64_t unit = 0; unit < layout_.format().units; ++unit, codes += kUnitDepth) {
        std::byte* const target = panel + place.codes + unit * unit_bytes;
        for (int64_t lane = 0; lane < lanes; ++lane)
          pack(codes + lane * stride, codes + (lanes + lane) * stride, lane, lanes, target);
      }
    }
  }

  template <int Bits>
  void pack_units(std::byte* panel) const {
    for_each_unit_lane(panel, [](const uint8_t* first, const uint8_t* second, int64_t lane, int64_t lanes,
                                 std::byte* unit) { pack_unit_lane<Bits>(first, second, unit + 4 * lane, 4 * lanes); });
  }

  void pack_codebook_units(std::byte* panel) const {
    for_each_unit_lane(panel, [this](const auto&... lane) { pack_codebook_lane(weights_.format.code, lane...); });
  }

  const Weights& weights_;
  const CodedPanels& layout_;
  DType level_type_;
  int64_t width_;
  int64_t filled_depth_;
  int64_t row_stride_;  // A little more, so that the rows do not all fall into one set of the cache.
  std::vector<uint8_t> codes_;
  std::vector<uint8_t> dense_;
};

}  // namespace

DType packed_level_type(const Weights& weights) {
  return weights.format.scale.dtype == DType::float16 && !weights.zeros ? DType::float16 : DType::float32;
}

PackedWeights pack_codes(const Weights& weights, int64_t groups, bool may_round_levels, const Routines& routines,
                         int threads, int64_t spare_bytes) {
  const std::optional<std::vector<float>> halved = half_divisors(weights, may_round_levels);
  const std::vector<float> divisors = halved.value_or(std::vector(weights.format.shape.rows, 1.0f));
  WeightFormat format = weights.format;
  format.scale.dtype = halved ? DType::float16 : DType::float32;
  const CodedPanels layout(format, groups, routines);

  Tensor memory = allocate_packed(weights, layout.bytes() + spare_bytes);
  auto* const factors = reinterpret_cast<float*>(memory.mutable_data());
  for (size_t row = 0; row < divisors.size(); ++row) factors[row] *= divisors[row];
  std::byte* const panels = memory.mutable_data() + panels_offset(format.shape.rows);
  std::vector<std::optional<PanelPacker>> packers(threads);
  consume_panels(weights, layout.grid(), threads, [&](int64_t index, int slot) {
    std::optional<PanelPacker>& packer = packers[slot];
    if (!packer) packer.emplace(weights, layout, format.scale.dtype);
    packer->pack(layout.grid()[index], divisors, panels + index * layout.panel_bytes());
  });
  return {memory, format};
}

}  // namespace nybble::cpu
