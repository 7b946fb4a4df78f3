// The activations that are multiplied as floats, apart from their blocks; see Outlier in routines.h.
#pragma once

#include "cpu/micro/codes.h"

namespace nybble::cpu::NYBBLE_ISA {

// Follows a Rounding block by block, and lists each run's outliers.
class OutlierFinder {
 public:
  NYBBLE_INLINE explicit OutlierFinder(const Rounding& rounding)
      : blocks_per_run_(static_cast<int32_t>(rounding.span_count)),
        run_length_(rounding.spans[blocks_per_run_ - 1].first + rounding.spans[blocks_per_run_ - 1].count),
        share_(rounding.outlier_share),
        lists_(rounding.outliers),
        next_run_(rounding.x),
        block_(blocks_per_run_) {}

  // For the next block, gives `x`, or else `rest` once that has the block's values with zeros for its outliers.
  NYBBLE_INLINE const float* take_from(const float* x, int length, float largest, float* rest) {
    if (++block_ >= blocks_per_run_) begin_run();
    if (!(largest > limit_)) return x;
    const Ints lane_bits = (Ints{} + 1) << lane_numbers(std::make_integer_sequence<int, kLanes>());
    for (int first = 0; first < length; first += kWordBits) {
      Words bits{};
      for (int i = first; i < smaller(first + kWordBits, length); i += kLanes) {
        const Floats values = load(x + i);
        const Ints is_outlier = abs(values) > limit_;
        store(rest + i, as<Ints>(values) & ~is_outlier);
        bits |= as<Words>(is_outlier & lane_bits) << (i - first);
      }
      for (uint32_t left = across_lanes(bits, [](Words a, Words b) { return a | b; })[0]; left != 0; left &= left - 1) {
        const int place = first + __builtin_ctz(left);
        *end_++ = {block_ * kLongestBlock + place, x[place]};
      }
    }
    end_->place = Outlier::kEnd;
    return rest;
  }

 private:
  static constexpr int kWordBits = 32;

  NYBBLE_INLINE float sum_of_squares(const float* x) const {
    constexpr int kChains = 4;
    Floats sums[kChains] = {};
    int64_t done = 0;
    for (; done + kChains * kLanes <= run_length_; done += kChains * kLanes) {
      NYBBLE_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        const Floats values = load(x + done + chain * kLanes);
        sums[chain] = fma(values, values, sums[chain]);
      }
    }
    for_each_vector(run_length_ - done, [&](int64_t i, auto vector) {
      const Floats values = vector.read(x + done + i);
      sums[0] = fma(values, values, sums[0]);
    });
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  NYBBLE_INLINE void begin_run() {
    // Squares that underflow would let in more outliers than a list holds.
    constexpr float kSmallestLimit = 1e-15f;
    limit_ = max(splat(kSmallestLimit), sqrt(splat(share_ * sum_of_squares(next_run_))))[0];
    next_run_ += run_length_;
    block_ = 0;
    end_ = lists_.first;
    end_->place = Outlier::kEnd;
    lists_.first += lists_.stride;
  }

  int32_t blocks_per_run_;
  int64_t run_length_;
  float share_;
  OutlierLists lists_;  // From the next run on.
  const float* next_run_;
  int32_t block_;
  float limit_ = 0;
  Outlier* end_ = nullptr;
};

// Adds the outliers' products to the finished sums of `rows` rows from `first_row`, for one of a strip's streams.
[[gnu::noinline]] inline void add_outlier_products(const Strip& strip, const CodedFormat& format, int stream,
                                                   int64_t first_row, int rows, Floats (*totals)[kCodedPanelVectors]) {
  const std::byte* const panel = strip.outliers.panel + stream * strip.stream_bytes;
  const BlockPlace* const places = strip.outliers.places;
  const OutlierLists lists = strip.outliers.lists;
  const Ints zero = Ints{} + format.zero;
  for (int row = 0; row < rows; ++row) {
    Floats sums[kCodedPanelVectors] = {totals[row][0], totals[row][1]};
    for (const Outlier* outlier = lists.first + (first_row + row) * lists.stride; outlier->place != Outlier::kEnd;
         ++outlier) {
      const BlockPlace& block = places[static_cast<uint32_t>(outlier->place) / kLongestBlock];
      const uint32_t depth = static_cast<uint32_t>(outlier->place) % kLongestBlock;
      const std::byte* const quads = panel + block.codes + depth / 4 * kCodedPanelVectors * kVectorBytes;
      const PanelLevels levels = read_levels(panel, block, format);
      NYBBLE_UNROLL
      for (int v = 0; v < kCodedPanelVectors; ++v) {
        const auto codes = as<Ints>(load<Words>(quads + v * kVectorBytes) >> (depth % 4 * 8) & 0xff);
        sums[v] = fma(fma(to_floats(codes - zero), levels.scale[v], levels.offset[v]), splat(outlier->value), sums[v]);
      }
    }
    totals[row][0] = sums[0];
    totals[row][1] = sums[1];
  }
}

}  // namespace nybble::cpu::NYBBLE_ISA
