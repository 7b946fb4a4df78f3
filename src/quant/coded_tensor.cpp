#include "quant/coded_tensor.h"

#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "base/shape.h"
#include "quant/bit_stream.h"
#include "quant/row_run.h"

namespace nybble {
namespace {

int64_t block_of(const CodedTensor& tensor, int64_t element) {
  int64_t block = 0;
  int64_t stride = 1;
  for (size_t axis = tensor.shape.size(); axis-- > 0; element /= tensor.shape[axis]) {
    if (tensor.block[axis] >= tensor.shape[axis]) continue;
    block += element % tensor.shape[axis] / tensor.block[axis] * stride;
    stride *= divide_up(tensor.shape[axis], tensor.block[axis]);
  }
  return block;
}

// Where a matrix's weights lie in the tensor, and how they are grouped.
class MatrixCut {
 public:
  static constexpr int64_t kPadding = -1;

  static std::optional<MatrixCut> find(const CodedTensor& tensor, const Arrangement& arrangement,
                                       const WeightShape& shape) {
    MatrixCut cut(tensor, shape);
    if (const std::optional<RowRun> run = as_row_run(arrangement, shape); run && cut.try_run(*run)) return cut;
    return cut.try_places(arrangement) ? std::optional(cut) : std::nullopt;
  }

  int64_t group() const { return group_; }

  int64_t element(int64_t row, int64_t tap, int64_t channel) const {
    if (places_.size() != 0)
      return places_.values<int64_t>()[(row * shape_.channels + channel) * shape_.taps + tap] - 1;
    return first_ + row * row_stride_ + channel * channel_stride_ + tap;
  }

  int64_t block(int64_t row, int64_t group) const {
    if (!row_blocks_.empty()) return row_blocks_[row];
    if (group_ == kWholeRow) return block_of(tensor_, element(row, 0, 0));
    const int64_t per_tap = divide_up(shape_.channels, group_);
    return block_of(tensor_, element(row, group / per_tap, group % per_tap * group_));
  }

 private:
  MatrixCut(const CodedTensor& tensor, const WeightShape& shape) : tensor_(tensor), shape_(shape) {}

  // The usual case, in which the tensor's first two axes are the matrix's.
  bool try_run(const RowRun& run) {
    const size_t channel_axis = run.is_transposed ? 0 : 1;
    const Shape& sizes = tensor_.shape;
    if (sizes.size() < 2 || sizes[channel_axis] != shape_.channels || sizes[1 - channel_axis] != run.whole.rows)
      return false;
    bool is_whole_row = tensor_.block[channel_axis] >= shape_.channels;
    for (size_t axis = 2; axis < sizes.size(); ++axis)
      is_whole_row = is_whole_row && tensor_.block[axis] >= sizes[axis];
    if (!is_whole_row && tensor_.block[channel_axis] < kSmallestGroup) return false;
    group_ = is_whole_row ? kWholeRow : tensor_.block[channel_axis];
    row_stride_ = run.is_transposed ? 1 : shape_.depth();
    channel_stride_ = run.is_transposed ? run.whole.rows : shape_.taps;
    first_ = run.first * row_stride_;
    return true;
  }

  // Any other arrangement will do if each row stays within a block.
  bool try_places(const Arrangement& arrangement) {
    places_ = arrangement.places(element_count(tensor_.shape));
    for (int64_t row = 0; row < shape_.rows; ++row) {
      std::optional<int64_t> shared;
      for (const int64_t place : places_.values<int64_t>().subspan(row * shape_.depth(), shape_.depth())) {
        if (place == 0) continue;
        const int64_t block = block_of(tensor_, place - 1);
        if (shared.value_or(block) != block) return false;
        shared = block;
      }
      row_blocks_.push_back(shared.value_or(0));
    }
    // Padding must be exactly zero.
    return !tensor_.offsets || std::ranges::count(places_.values<int64_t>(), 0) == 0;
  }

  const CodedTensor& tensor_;
  WeightShape shape_;
  int64_t group_ = kWholeRow;
  int64_t first_ = 0;
  int64_t row_stride_ = 0;
  int64_t channel_stride_ = 0;
  Tensor places_;
  Shape row_blocks_;
};

WeightFormat format_of_cut(const CodedTensor& tensor, const MatrixCut& cut, const WeightShape& shape,
                           const Tensor& zeros) {
  const auto is_middle = [&](uint8_t zero) { return zero == middle_code(tensor.bits); };
  const bool symmetric = !tensor.offsets && std::ranges::all_of(zeros.values<uint8_t>(), is_middle);
  return {shape, {tensor.bits}, {tensor.level_type, cut.group(), symmetric}};
}

// One for each group of each row.
Tensor levels_by_group(const Tensor& levels, const Shape& blocks, const WeightFormat& format) {
  Tensor result = Tensor::zeros(levels.dtype(), {format.shape.rows, format.groups_per_row()});
  const size_t bytes = size_of(levels.dtype());
  for (size_t index = 0; index < blocks.size(); ++index)
    std::memcpy(result.mutable_data() + index * bytes, levels.data() + blocks[index] * bytes, bytes);
  return result;
}

}  // namespace

Tensor decode(const CodedTensor& tensor) {
  const Tensor codes = tensor.codes();
  const Tensor zeros = tensor.zeros();
  const std::vector<float> scales = to_vector<float>(tensor.scales());
  const std::vector<float> offsets = tensor.offsets ? to_vector<float>(tensor.offsets()) : std::vector<float>();
  Tensor result = Tensor::zeros(DType::float32, tensor.shape);
  const std::span<float> values = result.mutable_values<float>();
  const std::span<const uint8_t> each_code = codes.values<uint8_t>();
  const std::span<const uint8_t> each_zero = zeros.values<uint8_t>();
  for (int64_t index = 0; index < result.size(); ++index) {
    const int64_t block = block_of(tensor, index);
    values[index] = scales[block] * static_cast<float>(each_code[index] - each_zero[block]);
    if (!offsets.empty()) values[index] += offsets[block];
  }
  return result;
}

std::optional<WeightFormat> matrix_format(const CodedTensor& tensor, const Arrangement& arrangement,
                                          const WeightShape& shape) {
  const std::optional<MatrixCut> cut = MatrixCut::find(tensor, arrangement, shape);
  return cut ? std::optional(format_of_cut(tensor, *cut, shape, tensor.zeros())) : std::nullopt;
}

std::optional<Weights> matrix_of(const CodedTensor& tensor, const Arrangement& arrangement, const WeightShape& shape) {
  const std::optional<MatrixCut> cut = MatrixCut::find(tensor, arrangement, shape);
  if (!cut) return std::nullopt;
  const Tensor zeros = tensor.zeros();
  Weights weights = {.format = format_of_cut(tensor, *cut, shape, zeros),
                     .row_stride = round_up(shape.depth() * tensor.bits, 8)};
  const int64_t groups = weights.format.groups_per_row();
  Shape blocks(shape.rows * groups);
  for (int64_t index = 0; index < std::ssize(blocks); ++index)
    blocks[index] = cut->block(index / groups, index % groups);
  weights.scales = levels_by_group(tensor.scales(), blocks, weights.format);
  if (!weights.format.scale.symmetric) weights.zeros = levels_by_group(zeros, blocks, weights.format);
  if (tensor.offsets) weights.offsets = levels_by_group(tensor.offsets(), blocks, weights.format);

  const Tensor stored = tensor.codes();
  const std::span<const uint8_t> codes = stored.values<uint8_t>();
  weights.data = Tensor::zeros(DType::uint8, {shape.rows, weights.row_stride / 8});
  std::vector<uint8_t> of_row(shape.depth());
  for (int64_t row = 0; row < shape.rows; ++row) {
    const uint8_t zero = zeros.values<uint8_t>()[blocks[row * groups]];
    for (int64_t tap = 0; tap < shape.taps; ++tap) {
      for (int64_t channel = 0; channel < shape.channels; ++channel) {
        const int64_t element = cut->element(row, tap, channel);
        of_row[tap * shape.channels + channel] = element == MatrixCut::kPadding ? zero : codes[element];
      }
    }
    write_bit_stream(of_row, tensor.bits, weights.data.mutable_data(), row * weights.row_stride);
  }
  return weights;
}

}  // namespace nybble
