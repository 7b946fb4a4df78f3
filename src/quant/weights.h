// A matrix's contents, in any WeightFormat, with the plain decoder that reads them all.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "nybble/tensor.h"
#include "quant/block_types.h"

namespace nybble {

// A group's code c stands for scale * value(c) + offset.
struct Levels {
  float scale = 0;
  float offset = 0;
};

struct WeightOrigin;

// Some of a tensor's bytes, as uint8. It keeps the tensor alive.
Tensor byte_view(const Tensor& tensor, int64_t first, int64_t count);

struct Weights {
  WeightFormat format;

  // Float weights, a bit stream of codes, or blocks that hold the levels too. Any may be a view of a mapped file.
  Tensor data;
  // In elements for floats, which may lie in any order. In bits for codes and blocks, which use only `row_stride`.
  int64_t row_stride = 0;
  int64_t tap_stride = 0;
  int64_t channel_stride = 0;

  // Each [rows, levels_per_row].
  Tensor scales;
  std::optional<Tensor> zeros;
  std::optional<Tensor> offsets;
  // With two levels and no `blocks`: int8 [rows, groups_per_row, 2], of each group's scale and of its offset.
  std::optional<Tensor> multiples;

  // Empty when all are 1. They keep fp16 scales in range, and let a batch norm fold in without touching `data`.
  std::vector<float> row_factors;

  const BlockType* blocks = nullptr;
  // Nothing else will read the data once it is packed, so `consume` may destroy it.
  bool is_disposable = false;
  // If it is set, only the format and the row factors are here. See layer_weights.h.
  std::shared_ptr<const WeightOrigin> origin;
  // No option quantises them, since a small error would change much: a router's would choose other experts.
  bool stays_as_stored = false;
  // They are known to be no fixed transform, such as a Fourier basis.
  bool is_trained = false;
  // Packing may not narrow their levels to fp16.
  bool keeps_wide_levels = false;
  // Unless null, how much an error costs in each input channel, from 0 to 1. See runtime/importance.h.
  std::shared_ptr<const std::vector<float>> importance;
  // Of experts: each one's matrix. Then only the format is here besides, with all their rows.
  std::vector<Weights> stack;

  // Throws unless the matrices have one format, but for the type of their levels and whether they have offsets.
  static Weights stacked(std::vector<Weights> matrices);
  // Those of the stack, or else this one.
  std::span<const Weights> matrices() const { return stack.empty() ? std::span(this, 1) : stack; }

  // Float weights whose elements lie as [rows, channels, taps], as ONNX and PyTorch keep a convolution's.
  static Weights from_floats(Tensor values, WeightShape shape);

  // Float weights whose elements lie as [channels, rows], as GPT-2 keeps them.
  static Weights from_transposed_floats(Tensor values, WeightShape shape);
  // `bytes` hold whole blocks, row after row.
  static Weights from_blocks(const BlockType& type, Tensor bytes, WeightShape shape);

  // A view of some of the rows. The weights must be floats.
  Weights slice_rows(int64_t first, int64_t count) const;

  void multiply_by(float factor);
  float row_factor(int64_t row) const { return row_factors.empty() ? 1.0f : row_factors[row]; }

  // A row's `depth` weights, before its factor.
  void read_row(int64_t row, std::span<float> values) const;
  // The same matrix as float32.
  Weights decoded() const;
  void read_codes(int64_t row, std::span<uint8_t> codes) const;
  Levels levels(int64_t row, int64_t group) const;
  bool has_block_levels() const { return multiples || (blocks != nullptr && blocks->read_levels != nullptr); }
  BlockLevels block_levels(int64_t row, int64_t block) const;

  // Calls visit(first, end) for batches of the items from 0 to `count`, each `rows_each` rows, and lets go of each
  // batch's memory after it. So a large matrix and a copy of it are never both whole in memory.
  void consume(int64_t count, int64_t rows_each, FunctionRef<void(int64_t first, int64_t end)> visit) const;

  // What the matrix takes with no padding.
  int64_t stored_bytes() const;
};

}  // namespace nybble
