// The micro-kernels that carry a state along a sequence.
#pragma once

#include <cstdint>

namespace nybble::cpu {

// y = bias + the sum of sources[tap] * filters[tap], in the taps' order.
struct WeightedRows {
  const float* const* sources = nullptr;
  const float* filters = nullptr;
  int64_t filter_stride = 0;
  int64_t taps = 0;
  const float* bias = nullptr;  // Optional.
  int64_t count = 0;
  float* y = nullptr;
};

constexpr int kScanColumns = 32;

// Consecutive rows of one sequence through one strip of a head's state, as the operation Recurrence. Each pointer is at
// the first row's.
struct Scan {
  int64_t rows = 0;
  int64_t key_size = 0;
  int64_t columns = 0;  // Up to kScanColumns.
  bool has_delta_rule = false;
  const float* queries = nullptr;
  const float* keys = nullptr;
  int64_t key_stride = 0;  // Between rows, as are the other strides.
  const float* values = nullptr;
  float* y = nullptr;
  int64_t value_stride = 0;
  const float* decays = nullptr;
  const float* strengths = nullptr;
  int64_t head_stride = 0;
  float* state = nullptr;  // [key_size][kScanColumns]
};

struct RecurrenceRoutines {
  void (*weigh_rows)(const WeightedRows&);
  void (*scan)(const Scan&);
};

}  // namespace nybble::cpu
