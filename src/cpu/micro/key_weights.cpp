// The softmax inside attention. Its rows go together, since each is one long chain of operations.
#include "cpu/micro/key_weights.h"

#include "cpu/micro/tile.h"
#include "cpu/simd/math.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// Applies the cap, the biases and the mask to one row's scores, from key `first`.
NYBBLE_INLINE void adjust_scores(const AttentionSpan& span, int64_t row, int first, int end, float* scores) {
  const Ints lanes = lane_numbers(std::make_integer_sequence<int, kLanes>());
  const KeyRange visible = span.visible[row];
  if (const float cap = span.softcap; cap != 0) {
    for (int key = first; key < end; key += kLanes) store(scores + key, tanh(load(scores + key) * (1 / cap)) * cap);
  }
  if (span.biases != nullptr) {
    const float* const biases = span.biases[row] + first;
    float* const biased = scores + first;
    for_each_vector(visible.end > first ? smaller(visible.end, end) - first : 0,
                    [=](int64_t i, auto access) { store(biased + i, load(biased + i) + access.read(biases + i)); });
  }
  const auto mask = [&](int from, int to) {
    for (int key = from; key < to; key += kLanes)
      store(scores + key,
            (lanes + key >= visible.first && lanes + key < visible.end) ? load(scores + key) : splat(-kInf));
  };
  mask(first, smaller(visible.first, end));
  mask(visible.end > first ? visible.end / kLanes * kLanes : first, end);
}

template <int Rows>
void weigh_rows(int first, int end, float* scores, float* statistics, int64_t statistics_stride) {
  Floats largest[Rows];
  Floats totals[Rows];
  NYBBLE_UNROLL
  for (int r = 0; r < Rows; ++r) largest[r] = splat(-__FLT_MAX__);
  for (int key = first; key < end; key += kLanes) {
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r) largest[r] = max(load(scores + r * kSpanKeys + key), largest[r]);
  }
  NYBBLE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    largest[r] = across_lanes(largest[r], [](Floats a, Floats b) { return max(a, b); });
    totals[r] = Floats{};
  }
  for (int key = first; key < end; key += kLanes) {
    Floats weights[Rows];
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r) weights[r] = exp_of_negative(load(scores + r * kSpanKeys + key) - largest[r]);
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      totals[r] += weights[r];
      store(scores + r * kSpanKeys + key, weights[r]);
    }
  }
  NYBBLE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    statistics[r * statistics_stride + kLargestScore] = largest[r][0];
    statistics[r * statistics_stride + kTotalWeight] = sum_lanes(totals[r]);
  }
}

}  // namespace

KeyRange keys_to_walk(const AttentionSpan& span, int64_t first_row, int rows) {
  KeyRange walked = {kSpanKeys, 0};
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    span.results[row * (span.value_stride + kStatisticsFloats) + span.value_stride + kTotalWeight] = 0;
    const KeyRange visible = span.visible[row];
    if (visible.first >= visible.end) continue;
    walked = {smaller(walked.first, visible.first), visible.end > walked.end ? visible.end : walked.end};
  }
  return walked;
}

void weigh_keys(const AttentionSpan& span, int64_t first_row, int rows, KeyRange walked, float* scores) {
  const int first = walked.first / kLanes * kLanes;
  const int64_t stride = span.value_stride + kStatisticsFloats;
  for (int r = 0; r < rows; ++r) adjust_scores(span, first_row + r, first, walked.end, scores + r * kSpanKeys);
  with_constant<kFloatTileRows>(rows, [&]<int Rows>(Constant<Rows>) {
    weigh_rows<Rows>(first, walked.end, scores, span.results + first_row * stride + span.value_stride, stride);
  });
}

}  // namespace nybble::cpu::NYBBLE_ISA
