// The canonical weight format: a matrix with a row for each output channel. Along a row, input channels run fastest
// and a convolution's taps slowest.
//
//   weight = row_factor * (scale * (code - zero) + offset)      one scale, zero and offset for each group in a row
//
// A table may stand in for `code - zero`, and scales and offsets may have two levels.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "nybble/tensor.h"
#include "quant/block_types.h"

namespace nybble {

inline constexpr std::array kCodeWidths = {2, 3, 4, 5, 6, 8};
constexpr int64_t kSmallestGroup = 16;
constexpr int64_t kWholeRow = 0;

// The zero of weights that store none.
constexpr int middle_code(int bits) { return 1 << (bits - 1); }

struct WeightShape {
  int64_t rows = 0;
  int64_t taps = 1;
  int64_t channels = 0;

  int64_t depth() const { return taps * channels; }
  int64_t size() const { return rows * depth(); }
  bool operator==(const WeightShape&) const = default;
};

// Everything about a matrix but its contents.
struct WeightFormat {
  WeightShape shape;
  int bits = 0;                   // Of a code; 0 for float weights.
  DType dtype = DType::float32;   // Of float weights, or else of the scales and offsets.
  int64_t group = kWholeRow;      // Groups start afresh at each tap, so the last of a tap may be short.
  bool symmetric = true;          // There are neither zeros nor offsets.
  bool counts_from_zero = false;  // Offsets are the weight of code 0, and not of the middle code.
  // Above 1, these many groups share a scale and an offset, and each has integer multiples of them.
  int groups_per_block = 1;
  int multiple_bits = 0;
  std::optional<CodeTable> table;

  int zero() const { return counts_from_zero ? 0 : middle_code(bits); }
  bool is_coded() const { return bits != 0; }
  int64_t groups_per_row() const;
  // The group that holds a row's weight for this tap and channel.
  int64_t group_of(int64_t tap, int64_t channel) const;
  // "fp16", "q4/32" or "q8/row symmetric"
  std::string text() const;
  bool operator==(const WeightFormat&) const = default;
};

// A group's code c stands for scale * (c - the format's zero) + offset.
struct Levels {
  float scale = 0;
  float offset = 0;
};

struct WeightOrigin;

struct Weights {
  WeightFormat format;

  // Float weights, a bit stream of codes, or blocks that hold the levels too. Any may be a view of a mapped file.
  Tensor data;
  // In elements for floats, which may lie in any order. In bits for codes and blocks, which use only `row_stride`.
  int64_t row_stride = 0;
  int64_t tap_stride = 0;
  int64_t channel_stride = 0;

  // Each [rows, groups_per_row].
  Tensor scales;
  std::optional<Tensor> zeros;
  std::optional<Tensor> offsets;

  // Empty when all are 1. They keep fp16 scales in range, and let a batch norm fold in without touching `data`.
  std::vector<float> row_factors;

  const BlockType* blocks = nullptr;
  // Nothing else will read the data once it is packed, so `consume` may destroy it.
  bool is_disposable = false;
  // If it is set, only the format and the row factors are here. See layer_weights.h.
  std::shared_ptr<const WeightOrigin> origin;

  // Float weights whose elements lie as [rows, channels, taps], as ONNX and PyTorch keep a convolution's.
  static Weights from_floats(Tensor values, WeightShape shape);

  // Float weights whose elements lie as [channels, rows], as GPT-2 keeps them.
  static Weights from_transposed_floats(Tensor values, WeightShape shape);
  // `bytes` hold whole blocks, row after row.
  static Weights from_blocks(const BlockType& type, Tensor bytes, WeightShape shape);

  // A view of some of the rows. The weights must be floats or blocks.
  Weights slice_rows(int64_t first, int64_t count) const;

  float row_factor(int64_t row) const { return row_factors.empty() ? 1.0f : row_factors[row]; }

  // A row's `depth` weights, before its factor.
  void read_row(int64_t row, std::span<float> values) const;
  void read_codes(int64_t row, std::span<uint8_t> codes) const;
  Levels levels(int64_t row, int64_t group) const;
  BlockLevels block_levels(int64_t row, int64_t block) const;

  // Calls visit(first, end) for batches of the items from 0 to `count`, each `rows_each` rows, and lets go of each
  // batch's memory after it. So a large matrix and a copy of it are never both whole in memory.
  void consume(int64_t count, int64_t rows_each, FunctionRef<void(int64_t first, int64_t end)> visit) const;

  // What the matrix takes with no padding.
  int64_t stored_bytes() const;
};

}  // namespace nybble
