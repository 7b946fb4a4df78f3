#include "cpu/kernels/coded_panels.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/elements.h"
#include "base/thread_pool.h"
#include "cpu/kernels/conv_epilogue.h"
#include "quant/half_levels.h"

namespace nybble::cpu {
namespace {

std::vector<BlockSpan> cut_into_blocks(int64_t run_length, int64_t group, int64_t block) {
  std::vector<BlockSpan> spans;
  for (int64_t start = 0; start < run_length; start += group) {
    const int64_t end = std::min(start + group, run_length);
    for (int64_t first = start; first < end; first += block) {
      spans.push_back({static_cast<int32_t>(first), static_cast<int32_t>(std::min(block, end - first))});
    }
  }
  return spans;
}

// Finishing a block costs about as much as one more unit, and so does a unit of filling.
int64_t cheapest_block(int64_t run_length, int64_t group, int64_t longest) {
  const auto cost = [&](int64_t block) {
    return (run_length / group * divide_up(group, block) + divide_up(run_length % group, block)) * (block + kUnitDepth);
  };
  int64_t best = kUnitDepth;
  for (int64_t block = best; block <= longest; block += kUnitDepth) {
    if (cost(block) < cost(best)) best = block;
  }
  return best;
}

std::vector<Levels> row_levels(const Weights& weights, int64_t row) {
  std::vector<Levels> levels(weights.format.groups_per_row());
  for (int64_t group = 0; group < std::ssize(levels); ++group) levels[group] = weights.levels(row, group);
  return levels;
}

// What to divide each row's levels by to keep them in fp16; nothing if they need fp32.
std::optional<std::vector<float>> half_divisors(const Weights& weights, bool may_round) {
  std::vector<float> divisors(weights.format.shape.rows, 1.0f);
  if (weights.format.dtype == DType::float16 && !weights.zeros) return divisors;
  if (!may_round) return std::nullopt;
  for (int64_t row = 0; row < std::ssize(divisors); ++row) {
    const std::optional<float> factor = half_levels_factor(row_levels(weights, row));
    if (!factor) return std::nullopt;
    divisors[row] = *factor;
  }
  return divisors;
}

// Writes one output channel's codes and levels into its lane of a panel.
class ColumnPacker {
 public:
  ColumnPacker(const CodedPanels& layout, const WeightFormat& format, int lanes)
      : layout_(layout), format_(format), lanes_(lanes) {}

  void pack(std::span<const uint8_t> codes, std::span<const Levels> levels, float divisor, std::byte* panel,
            int64_t column) const {
    const BlockPlace* place = layout_.places().data();
    for (int64_t run = 0; run * layout_.run_length() < std::ssize(codes); ++run) {
      for (const BlockSpan& span : layout_.spans()) {
        const Levels& group = levels[format_.group_of(run, span.first)];
        store_double(format_.dtype, panel + place->levels, column, group.scale / divisor);
        if (!format_.symmetric)
          store_double(format_.dtype, panel + place->levels, layout_.grid().width + column, group.offset / divisor);
        pack_block(codes.subspan(run * layout_.run_length() + span.first, span.count), panel + place++->codes, column);
      }
    }
  }

 private:
  void pack_block(std::span<const uint8_t> codes, std::byte* block, int64_t column) const {
    const int64_t vector_bytes = int64_t{4} * lanes_;
    const int low_bits = kLowPlaneBits[format_.bits];
    const int64_t panel_vector = column / lanes_;
    std::byte* const lane = block + column % lanes_ * 4;
    for (size_t k = 0; k < codes.size(); k += 4) {
      uint32_t quad = 0;
      if (k + 4 <= codes.size()) {
        quad = load_unaligned<uint32_t>(&codes[k]);
      } else {
        std::memcpy(&quad, &codes[k], codes.size() - k);
      }
      std::byte* const unit = lane + k / kUnitDepth * format_.bits * vector_bytes;
      const auto vector = static_cast<int>(k % kUnitDepth / 4 * kCodedPanelVectors + panel_vector);
      const auto add_plane = [&](std::byte* plane, int width, uint32_t values) {
        std::byte* const word = plane + vector * width / 8 * vector_bytes;
        const uint32_t field = values & ((1U << width) - 1) * 0x01010101;
        store_unaligned(word, load_unaligned<uint32_t>(word) | field << vector * width % 8);
      };
      add_plane(unit, low_bits, quad);
      if (format_.bits > low_bits) add_plane(unit + low_bits * vector_bytes, format_.bits - low_bits, quad >> low_bits);
    }
  }

  const CodedPanels& layout_;
  const WeightFormat& format_;
  int lanes_;
};

}  // namespace

CodedPanels::CodedPanels(const WeightFormat& format, int64_t groups, const Routines& routines)
    : routines_(routines), grid_{groups, format.shape.rows / groups, int64_t{kCodedPanelVectors} * routines.lanes} {
  const bool whole_row = format.group == kWholeRow;
  run_length_ = whole_row && format.shape.channels < kUnitDepth ? format.shape.depth() : format.shape.channels;
  const int64_t group = whole_row ? run_length_ : std::min(format.group, run_length_);
  const int64_t block = cheapest_block(run_length_, group, routines.coded.longest_block(format.bits));
  spans_ = cut_into_blocks(run_length_, group, block);
  format_ = {format.bits, static_cast<int>(block / kUnitDepth), format.dtype == DType::float16, format.symmetric};

  const int64_t level_bytes = grid_.width * (format_.half_levels ? 2 : 4) * (format.symmetric ? 1 : 2);
  int64_t levels = 0;
  for (int64_t run = 0; run < format.shape.depth() / run_length_; ++run) {
    for (const BlockSpan& span : spans_) {
      if (whole_row ? places_.empty() : span.first % group == 0) {
        levels = panel_bytes_;
        panel_bytes_ += level_bytes;
      }
      places_.push_back({static_cast<int32_t>(levels), static_cast<int32_t>(panel_bytes_)});
      panel_bytes_ += grid_.width * block * format.bits / 8;
    }
  }
}

void CodedPanels::decode(const std::byte* panels, int64_t columns, int64_t first, int64_t count, float* decoded,
                         int64_t stride) const {
  const auto blocks_per_run = std::ssize(spans_);
  const auto start_of = [&](int64_t block) {
    return block / blocks_per_run * run_length_ + spans_[block % blocks_per_run].first;
  };
  const auto after_first = std::ranges::upper_bound(spans_, first % run_length_, {}, &BlockSpan::first);
  const int64_t first_block = first / run_length_ * blocks_per_run + (after_first - spans_.begin()) - 1;
  for (int64_t column = 0; column < columns; column += grid_.width, panels += panel_bytes_) {
    const auto vectors = static_cast<int>(divide_up(std::min(grid_.width, columns - column), routines_.lanes));
    // In order, so that each block overwrites the filling of the one before.
    for (int64_t block = first_block; start_of(block) < first + count; ++block) {
      routines_.coded.decode(panels, format_, places_[block], vectors,
                             decoded + (start_of(block) - first) * stride + column, stride);
    }
  }
}

bool fits_coded_panels(const WeightFormat& format) { return format.shape.depth() <= int64_t{1} << 24; }

PackedWeights pack_codes(const Weights& weights, int64_t groups, bool may_round_levels, const Routines& routines,
                         int threads) {
  const std::optional<std::vector<float>> divisors = half_divisors(weights, may_round_levels);
  WeightFormat format = weights.format;
  format.dtype = divisors ? DType::float16 : DType::float32;
  const CodedPanels layout(format, groups, routines);
  const ColumnPacker packer(layout, format, routines.lanes);

  Tensor memory = allocate_packed(weights, layout.grid().panels() * layout.panel_bytes());
  auto* const factors = reinterpret_cast<float*>(memory.mutable_data());
  std::byte* const panels = memory.mutable_data() + panels_offset(format.shape.rows);
  parallel_for(threads, layout.grid().panels(), [&](int64_t index, int) {
    const PanelGrid::Panel panel = layout.grid()[index];
    std::vector<uint8_t> codes(format.shape.depth());
    for (int64_t column = 0; column < panel.columns; ++column) {
      const int64_t row = panel.first + column;
      const float divisor = divisors ? (*divisors)[row] : 1.0f;
      factors[row] *= divisor;
      weights.read_codes(row, codes);
      packer.pack(codes, row_levels(weights, row), divisor, panels + index * layout.panel_bytes(), column);
    }
  });
  return {memory, format};
}

}  // namespace nybble::cpu
