#include "cpu/kernels/coded_panels.h"

#include <algorithm>
#include <utility>

#include "cpu/kernels/codebook_units.h"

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

CodedFormat coded_format(const WeightFormat& format, int64_t block) {
  CodedFormat coded = {.bits = format.code.bits,
                       .units = static_cast<int>(block / kUnitDepth),
                       .half_levels = format.scale.dtype == DType::float16,
                       .symmetric = format.scale.symmetric,
                       .zero = format.code.zero(),
                       .is_float8 = format.code.is_float8,
                       .codebook = codebook_format(format.code.codebook)};
  if (format.code.table) {
    coded.table_bits = format.code.value_bits();
    // A narrow table's values are below this in size, so their sums fit wherever those of plain codes do.
    coded.zero = std::min(1 << coded.table_bits, middle_code(8));
  }
  if (format.scale.has_two_levels())
    coded.multiples = format.scale.multiple_bits == 4 ? Multiples::nibbles : Multiples::bytes;
  for (size_t code = 0; format.code.table && code < format.code.table->size(); ++code)
    coded.table[code] = static_cast<uint8_t>((*format.code.table)[code] + coded.zero);
  return coded;
}

}  // namespace

CodedPanels::CodedPanels(const WeightFormat& format, int64_t groups, const Routines& routines)
    : routines_(routines), grid_{groups, format.shape.rows / groups, int64_t{kCodedPanelVectors} * routines.lanes} {
  const bool whole_row = format.scale.group == kWholeRow;
  run_length_ = whole_row && format.shape.channels < kUnitDepth ? format.shape.depth() : format.shape.channels;
  const int64_t group = whole_row ? run_length_ : std::min(format.scale.group, run_length_);
  const int64_t block = cheapest_block(run_length_, group, routines.coded.longest_block(format.code.value_bits()));
  spans_ = cut_into_blocks(run_length_, group, block);
  format_ = coded_format(format, block);

  const int64_t level_bytes = grid_.width * (format_.half_levels ? 2 : 4) * (format.scale.symmetric ? 1 : 2);
  // Where a group's multiples take half a vector, those of two groups lie together, so that the codes stay aligned.
  const bool pairs_multiples = format.scale.symmetric || format_.multiples == Multiples::nibbles;
  const auto take = [this](int64_t bytes) {
    return static_cast<int32_t>(std::exchange(panel_bytes_, panel_bytes_ + bytes));
  };
  BlockPlace place = {};
  int64_t groups_begun = 0;
  for (int64_t run = 0; run < format.shape.depth() / run_length_; ++run) {
    for (const BlockSpan& span : spans_) {
      if (whole_row ? places_.empty() : span.first % group == 0) {
        if (groups_begun % format.scale.groups_per_block == 0) place.levels = take(level_bytes);
        if (format_.multiples != Multiples::none) {
          const bool is_second = pairs_multiples && groups_begun % 2 == 1;
          place.multiples = is_second ? place.multiples + static_cast<int32_t>(grid_.width) : take(2 * grid_.width);
        }
        ++groups_begun;
      }
      place.codes = take(format_.units * unit_bytes());
      places_.push_back(place);
    }
  }
}

int64_t CodedPanels::unit_bytes() const {
  return int64_t{routines_.lanes} * (format_.codebook.is_used() ? format_.codebook.lane_bytes() : 4 * format_.bits);
}

// A block's rounding errors add up to its length times its largest square. This caps them at a few times what 8-bit
// weights add to the whole row: in blocks of 128, an outlier is over 5 times the row's root mean square. A short block
// confines the harm, and at 6 bits the weights' own error is as large as an outlier can make any block's.
float CodedPanels::outlier_share() const {
  constexpr float kMostErrorPerMeanSquare = 128 * 5 * 5;
  constexpr float kDominantShare = 0.75f;
  constexpr int64_t kShortBlock = 32;
  if (format_.bits != 8) return 0;
  if (block_length() <= kShortBlock) return kDominantShare;
  return std::min(kDominantShare, kMostErrorPerMeanSquare / static_cast<float>(block_length() * run_length_));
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

}  // namespace nybble::cpu
