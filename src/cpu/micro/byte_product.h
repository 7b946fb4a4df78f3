// The product whose inner loop has nothing but dot products. Weights are int8 with one scale for each output, and a
// whole run of activations, which is a pixel or the pixels under one row of the kernel, has one scale and one zero.
//
// A step is as deep as one lane multiplies at once. A panel is [runs][steps][vectors][lanes][step depth], where each
// run is filled up to whole steps with zeros, and the last panel of a matrix may have fewer vectors.
#pragma once

#include "cpu/micro/routines.h"

namespace nybble::cpu {

// Activations that stand for scale * (code - zero). With a scale of 0, its codes need only be readable.
struct ByteRun {
  const std::byte* codes = nullptr;
  float scale = 0;
  float zero = 0;
};

// Some rows times one panel, over its whole depth.
struct ByteStrip {
  int64_t rows = 0;
  const ByteRun* runs = nullptr;  // [run_count][rows]
  int64_t run_count = 0;
  int64_t steps = 0;  // In each run.
  // Optional: the scale and zero that all of a row's runs share. A run's own scale then tells only if it is padding.
  const ByteRun* shared_levels = nullptr;
  bool has_zeros = false;  // Knowing that none has a zero changes no sum.
  const std::byte* weights = nullptr;
  bool is_extended = false;            // They are as ByteProductRoutines::extend leaves them.
  const float* weight_sums = nullptr;  // [1 + run_count][sums_stride]: over the whole depth, and then over each run.
  int64_t sums_stride = 0;

  // What is read next, to be fetched meanwhile.
  const std::byte* upcoming = nullptr;
  int64_t upcoming_bytes = 0;

  Destination destination;
};

// Writing a run's codes may spoil this many bytes after them.
constexpr int64_t kQuantizingSlack = 64;

// `count` runs of `length` elements, to be turned into activations. Strides are in bytes.
struct Quantizing {
  const std::byte* x = nullptr;
  int64_t x_stride = 0;
  int64_t count = 0;
  int64_t length = 0;
  std::byte* codes = nullptr;
  int64_t codes_stride = 0;
  ByteRun* runs = nullptr;  // One is written for each.
};

// Rounding wider codes again would add noticeably to their error.
constexpr int kMostWidenedBits = 5;

// A panel of narrow codes, as routines.h describes it, to be rounded into some of the vectors of a byte panel.
struct Widening {
  const std::byte* panel = nullptr;
  const CodedFormat* format = nullptr;
  const BlockPlace* places = nullptr;
  const BlockSpan* spans = nullptr;  // Of one tap. Each is whole units.
  int64_t span_count = 0;
  int64_t taps = 0;
  const float* gains = nullptr;  // For each output, what takes its weights into int8's range.
  int vectors = 0;
  std::byte* widened = nullptr;
  int64_t step_bytes = 0;
};

}  // namespace nybble::cpu
