// The rows go through the state one by one, so their bits do not depend on how a sequence is cut into steps. That is
// as fast as the chunked form would be here: a strip stays in the level-1 cache, and each load feeds four operations.
#include "cpu/micro/parts.h"
#include "cpu/simd/simd.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// Enough independent sums to hide the latency of each.
constexpr int kScanVectors = kLanes == 4 ? 4 : 2;
// A state that nothing is added to decays towards subnormal numbers, which some cores take a hundred cycles over.
// Adding this with each row's update holds it above them, and is lost in the rounding of any number that matters.
constexpr float kStateFloor = 1e-30f;

void weigh_rows(const WeightedRows& rows) {
  for_each_vector(rows.count, [&](int64_t i, auto vector) {
    Floats sum = rows.bias != nullptr ? vector.read(rows.bias + i) : Floats{};
    for (int64_t tap = 0; tap < rows.taps; ++tap)
      sum = fma(vector.read(rows.sources[tap] + i), vector.read(rows.filters + tap * rows.filter_stride + i), sum);
    vector.write(rows.y + i, sum);
  });
}

// While a row updates the state, it also finds what the new state recalls for the next row's key.
template <bool HasDeltaRule>
void scan_columns(const Scan& scan, int64_t first) {
  float* const state = scan.state + first;
  const int64_t size = scan.key_size;
  int counts[kScanVectors];
  for (int v = 0; v < kScanVectors; ++v) {
    const int64_t left = scan.columns - first - v * kLanes;
    counts[v] = static_cast<int>(left < 0 ? 0 : smaller<int64_t>(left, kLanes));
  }

  Floats recalled[kScanVectors] = {};
  for (int64_t k = 0; HasDeltaRule && k < size; ++k) {
    NYBBLE_UNROLL
    for (int v = 0; v < kScanVectors; ++v)
      recalled[v] = fma(splat(scan.keys[k]), load(state + k * kScanColumns + v * kLanes), recalled[v]);
  }
  for (int64_t row = 0; row < scan.rows; ++row) {
    const float* const query = scan.queries + row * scan.key_stride;
    const float* const key = scan.keys + row * scan.key_stride;
    const float* const next_key = row + 1 < scan.rows ? key + scan.key_stride : key;
    const int64_t place = row * scan.value_stride + first;
    const Floats decay = splat(scan.decays[row * scan.head_stride]);
    Floats updates[kScanVectors];
    Floats sums[kScanVectors] = {};
    NYBBLE_UNROLL
    for (int v = 0; v < kScanVectors; ++v) {
      const Floats value = load_first(scan.values + place + v * kLanes, counts[v]);
      const Floats missing = HasDeltaRule ? fma(recalled[v], -decay, value) : value;
      updates[v] = fma(missing, splat(scan.strengths[row * scan.head_stride]), splat(kStateFloor));
      recalled[v] = Floats{};
    }
    for (int64_t k = 0; k < size; ++k) {
      NYBBLE_UNROLL
      for (int v = 0; v < kScanVectors; ++v) {
        float* const cell = state + k * kScanColumns + v * kLanes;
        const Floats updated = fma(splat(key[k]), updates[v], load(cell) * decay);
        store(cell, updated);
        sums[v] = fma(splat(query[k]), updated, sums[v]);
        if constexpr (HasDeltaRule) recalled[v] = fma(splat(next_key[k]), updated, recalled[v]);
      }
    }
    NYBBLE_UNROLL
    for (int v = 0; v < kScanVectors; ++v) store_first(scan.y + place + v * kLanes, sums[v], counts[v]);
  }
}

void scan(const Scan& scan) {
  for (int64_t first = 0; first < scan.columns; first += kScanVectors * kLanes)
    scan.has_delta_rule ? scan_columns<true>(scan, first) : scan_columns<false>(scan, first);
}

}  // namespace

void add_recurrences(RecurrenceRoutines& routines) { routines = {.weigh_rows = weigh_rows, .scan = scan}; }

}  // namespace nybble::cpu::NYBBLE_ISA
