#include "cpu/kernels/byte_panels.h"

#include <cmath>

#include "base/memory.h"
#include "cpu/kernels/conv_epilogue.h"
#include "cpu/micro/byte_product.h"

namespace nybble::cpu {
namespace {

constexpr int64_t kSumBytes = sizeof(float);

// The taps along a row of the kernel read neighbouring pixels, unless it is dilated.
int64_t runs_of(const Window& window, int64_t taps) {
  return window.rank() > 0 && window.dilations.back() == 1 ? taps / window.kernel.back() : taps;
}

// The largest weight that any code of the row could stand for, before its factor.
float reach_of_row(const Weights& weights, int64_t row) {
  const WeightFormat& format = weights.format;
  float reach = 0;
  for (int64_t group = 0; group < format.groups_per_row(); ++group) {
    const Levels levels = weights.levels(row, group);
    for (const int code : {0, (1 << format.code.bits) - 1}) {
      const float size = std::abs(levels.scale * static_cast<float>(code - format.code.zero()) + levels.offset);
      reach = std::isnan(size) ? size : std::max(reach, size);
    }
  }
  return reach;
}

}  // namespace

BytePanels::BytePanels(const WeightFormat& format, const Window& window, const Routines& routines)
    : routines_(routines),
      shape_(format.shape),
      grid_{1, shape_.rows, routines.bytes.panel_width},
      runs_(runs_of(window, shape_.taps)),
      steps_(divide_up(run_length(), routines.bytes.step_depth)) {
  if (format.code.bits < 8) coded_.emplace(format, 1, routines);
}

int64_t BytePanels::packed_panel_bytes() const {
  return coded_ ? grid_.width / coded_->grid().width * coded_->panel_bytes() : panel_bytes();
}

int64_t BytePanels::sums_offset() const {
  return round_up(panels_offset(shape_.rows) + (coded_ ? coded_->bytes() : sums_stride() * filled_depth()), kAlignment);
}

int64_t BytePanels::gains_offset() const { return sums_offset() + (1 + runs_) * sums_stride() * kSumBytes; }
int64_t BytePanels::packed_bytes() const { return gains_offset() + (coded_ ? sums_stride() * kSumBytes : 0); }

const std::byte* BytePanels::packed_panel(const std::byte* packed, int64_t panel) const {
  return packed + panels_offset(shape_.rows) + panel * packed_panel_bytes();
}

const float* BytePanels::weight_sums(const std::byte* packed, int64_t panel) const {
  return reinterpret_cast<const float*>(packed + sums_offset()) + panel * grid_.width;
}

void BytePanels::widen(const std::byte* packed, int64_t panel, std::byte* widened) const {
  const CodedPanels& coded = coded_.value();
  const int64_t columns = filled_columns(panel);
  const int64_t depth = routines_.bytes.step_depth;
  const std::byte* source = packed_panel(packed, panel);
  for (int64_t column = 0; column < columns; column += coded.grid().width, source += coded.panel_bytes()) {
    routines_.bytes.widen(
        {.panel = source,
         .format = &coded.format(),
         .places = coded.places().data(),
         .spans = coded.spans().data(),
         .span_count = std::ssize(coded.spans()),
         .taps = shape_.taps,
         .gains = reinterpret_cast<const float*>(packed + gains_offset()) + grid_[panel].first + column,
         .vectors = static_cast<int>(std::min(coded.grid().width, columns - column) / routines_.lanes),
         .widened = widened + column * depth,
         .step_bytes = columns * depth});
  }
}

void BytePanels::store_sums(const std::byte* bytes, int64_t panel, std::byte* packed) const {
  const int64_t depth = routines_.bytes.step_depth;
  const auto* weights = reinterpret_cast<const int8_t*>(bytes);
  float* const totals = reinterpret_cast<float*>(packed + sums_offset()) + panel * grid_.width;
  std::vector<int32_t> by_place(filled_columns(panel) * depth);
  for (int64_t run = 0; run < runs_; ++run) {
    float* const sums = totals + (1 + run) * sums_stride();
    std::ranges::fill(by_place, 0);
    for (int64_t step = 0; step < steps_; ++step) {
      for (int32_t& sum : by_place) sum += *weights++;
    }
    for (int64_t place = 0; place < std::ssize(by_place); ++place)
      sums[place / depth] += static_cast<float>(by_place[place]);
    for (int64_t column = 0; column < filled_columns(panel); ++column) totals[column] += sums[column];
  }
}

PackedWeights BytePanels::pack_bytes(const Weights& weights, int threads) const {
  const Tensor memory = allocate_packed(weights, packed_bytes() - panels_offset(shape_.rows));
  std::byte* const packed = memory.mutable_data();
  const int64_t depth = routines_.bytes.step_depth;
  const int64_t length = run_length();
  consume_panels(weights, grid_, threads, [&](int64_t index, int) {
    const PanelGrid::Panel panel = grid_[index];
    const int64_t step_bytes = filled_columns(index) * depth;
    std::byte* const bytes = packed + panels_offset(shape_.rows) + index * panel_bytes();
    std::vector<uint8_t> codes(shape_.depth());
    for (int64_t column = 0; column < panel.columns; ++column) {
      reinterpret_cast<float*>(packed)[panel.first + column] *= weights.levels(panel.first + column, 0).scale;
      weights.read_codes(panel.first + column, codes);
      std::byte* step = bytes + column * depth;
      for (const uint8_t* run = codes.data(); run != codes.data() + codes.size(); run += length) {
        for (int64_t first = 0; first < length; first += depth, step += step_bytes) {
          std::transform(run + first, run + std::min(first + depth, length), step,
                         [](uint8_t code) { return static_cast<std::byte>(code - middle_code(8)); });
        }
      }
    }
    store_sums(bytes, index, packed);
  });
  return {memory, weights.format};
}

PackedWeights BytePanels::pack_narrow(const Weights& weights, int threads) const {
  constexpr float kHighestWeight = 127;
  std::vector<float> scales(shape_.rows);
  parallel_for(threads, shape_.rows,
               [&](int64_t row, int) { scales[row] = reach_of_row(weights, row) / kHighestWeight; });
  const int64_t spare_bytes = packed_bytes() - panels_offset(shape_.rows) - coded_.value().bytes();
  const PackedWeights result = pack_codes(weights, 1, false, routines_, threads, spare_bytes);
  std::byte* const packed = result.memory.mutable_data();
  for (int64_t row = 0; row < shape_.rows; ++row) {
    reinterpret_cast<float*>(packed)[row] *= scales[row];
    reinterpret_cast<float*>(packed + gains_offset())[row] = std::isnormal(scales[row]) ? 1 / scales[row] : 0;
  }
  parallel_for(threads, grid_.panels(), [&](int64_t panel, int) {
    std::vector<std::byte> bytes(panel_bytes());
    widen(packed, panel, bytes.data());
    store_sums(bytes.data(), panel, packed);
  });
  return result;
}

PackedWeights BytePanels::pack(const Weights& weights, int threads) const {
  if (!coded_) return pack_bytes(weights, threads);
  return pack_narrow(weights, threads);
}

}  // namespace nybble::cpu
