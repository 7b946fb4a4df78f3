// The steps that carry a state along each sequence: CachedConv and Recurrence.
#include <algorithm>
#include <array>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

static_assert(kScanColumns == kStateStrip);

// One sequence's rows of a step.
struct SequenceRows {
  int64_t first;
  int64_t count;
  int64_t position;  // Of the first.
  float* state;
};

template <class Record, class Visit>
void for_each_sequence(const Record& op, const Arguments& arguments, int64_t rows, const Visit& visit) {
  const auto* const sequences = arguments.input<int32_t>(Record::kSequences);
  for (int64_t first = 0, end = 0; first < rows; first = end) {
    while (end < rows && sequences[end] == sequences[first]) ++end;
    visit(SequenceRows{first, end - first, arguments.input<int32_t>(Record::kPositions)[first],
                       arguments.caches[sequences[first]]->state_of(op.layer)});
  }
}

// The state is the last inputs, [taps - 1][C], the oldest first. Threads split the channels.
class ShortConv final : public Launch {
 public:
  ShortConv(const Problem& problem, const Target& target)
      : op_(std::get<CachedConv>(problem.op)),
        routines_(target.routines.recurrences),
        rows_(problem.outputs[0].shape[0]),
        channels_(problem.outputs[0].shape[1]),
        taps_(problem.inputs[CachedConv::kFilters].shape[0]),
        blocks_(divide_up(channels_, kBlock), (rows_ + 1) * taps_ * kBlock / 4, problem.threads) {}

  void run(const Arguments& arguments) const override {
    blocks_.run([&](int64_t first, int64_t count, int) {
      for_each_sequence(op_, arguments, rows_, [&](const SequenceRows& rows) {
        convolve(arguments, rows, first * kBlock, std::min(count * kBlock, channels_ - first * kBlock));
      });
    });
  }

 private:
  static constexpr int64_t kBlock = 256;

  void convolve(const Arguments& arguments, const SequenceRows& rows, int64_t channel, int64_t count) const {
    const int64_t kept = taps_ - 1;
    const int64_t start = rows.first * channels_ + channel;
    const auto remembered = [&](int64_t index) { return rows.state + index * channels_ + channel; };
    // The remembered rows come first, and then the new ones.
    const auto input = [&](int64_t index) {
      return index < kept ? remembered(index)
                          : arguments.input<float>(CachedConv::kX) + start + (index - kept) * channels_;
    };
    for (int64_t index = 0; rows.position == 0 && index < kept; ++index) std::fill_n(remembered(index), count, 0.0f);

    const auto* const bias = arguments.input<float>(CachedConv::kBias);
    std::array<const float*, CachedConv::kMostTaps> sources{};
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t tap = 0; tap < taps_; ++tap) sources[tap] = input(row + tap);
      routines_.weigh_rows({.sources = sources.data(),
                            .filters = arguments.input<float>(CachedConv::kFilters) + channel,
                            .filter_stride = channels_,
                            .taps = taps_,
                            .bias = bias != nullptr ? bias + channel : nullptr,
                            .count = count,
                            .y = arguments.output<float>() + start + row * channels_});
    }
    for (int64_t index = 0; index < kept; ++index) std::copy_n(input(rows.count + index), count, remembered(index));
  }

  CachedConv op_;
  const RecurrenceRoutines& routines_;
  int64_t rows_;
  int64_t channels_;
  int64_t taps_;
  Ranges blocks_;
};

// A column of a head's state depends on no other, so threads split the strips.
class StripScan final : public Launch {
 public:
  StripScan(const Problem& problem, const Target& target)
      : op_(std::get<Recurrence>(problem.op)),
        routines_(target.routines.recurrences),
        rows_(problem.outputs[0].shape[0]),
        heads_(problem.outputs[0].shape[1]),
        value_size_(problem.outputs[0].shape[2]),
        key_heads_(problem.inputs[Recurrence::kKeys].shape[1]),
        key_size_(problem.inputs[Recurrence::kKeys].shape[2]),
        head_strips_(divide_up(value_size_, kScanColumns)),
        strips_(heads_ * head_strips_, rows_ * key_size_ * kScanColumns / 2, problem.threads) {}

  void run(const Arguments& arguments) const override {
    strips_.run([&](int64_t first, int64_t count, int) {
      for_each_sequence(op_, arguments, rows_, [&](const SequenceRows& rows) {
        for (int64_t strip = first; strip < first + count; ++strip) scan(arguments, rows, strip);
      });
    });
  }

 private:
  void scan(const Arguments& arguments, const SequenceRows& rows, int64_t strip) const {
    const int64_t head = strip / head_strips_;
    const int64_t column = strip % head_strips_ * kScanColumns;
    const int64_t key = (rows.first * key_heads_ + op_.key_head_of(head, heads_, key_heads_)) * key_size_;
    const int64_t scalar = rows.first * heads_ + head;
    float* const state = rows.state + strip * key_size_ * kScanColumns;
    if (rows.position == 0) std::fill_n(state, key_size_ * kScanColumns, 0.0f);
    routines_.scan({.rows = rows.count,
                    .key_size = key_size_,
                    .columns = std::min<int64_t>(kScanColumns, value_size_ - column),
                    .has_delta_rule = op_.has_delta_rule,
                    .queries = arguments.input<float>(Recurrence::kQueries) + key,
                    .keys = arguments.input<float>(Recurrence::kKeys) + key,
                    .key_stride = key_heads_ * key_size_,
                    .values = arguments.input<float>(Recurrence::kValues) + scalar * value_size_ + column,
                    .y = arguments.output<float>() + scalar * value_size_ + column,
                    .value_stride = heads_ * value_size_,
                    .decays = arguments.input<float>(Recurrence::kDecays) + scalar,
                    .strengths = arguments.input<float>(Recurrence::kStrengths) + scalar,
                    .head_stride = heads_,
                    .state = state});
  }

  Recurrence op_;
  const RecurrenceRoutines& routines_;
  int64_t rows_;
  int64_t heads_;
  int64_t value_size_;
  int64_t key_heads_;
  int64_t key_size_;
  int64_t head_strips_;
  Ranges strips_;
};

}  // namespace

LaunchPtr bind_cached_conv(const Problem& problem, const Target& target) {
  return std::make_unique<ShortConv>(problem, target);
}

LaunchPtr bind_recurrence(const Problem& problem, const Target& target) {
  return std::make_unique<StripScan>(problem, target);
}

}  // namespace nybble::cpu
