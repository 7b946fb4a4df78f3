// ONNX Runtime's MatMulNBits. Its codes and scales are the canonical format as they lie, so they are not copied.
#include <algorithm>
#include <array>

#include "base/elements.h"
#include "base/shape.h"
#include "import/onnx/node.h"
#include "quant/bit_stream.h"
#include "quant/input_transform.h"
#include "quant/layer_weights.h"

namespace nybble::onnx {
namespace {

enum Input : uint8_t { kA, kCodes, kScales, kZeros, kGroupIndex, kBias };

// An input that only `matrix` needs, so that a model which is saved with other codes for it can leave the input out.
Tensor absorbed_input(const Call& call, Input index, SourceTensor& matrix) {
  const std::shared_ptr<SourceTensor> source = call.builder().graph().values[call.input_as_stored(index)].source;
  if (!source || source->is_computed) return call.constant_input(index);
  matrix.inputs.push_back(source);
  return source->elements();
}

Tensor sized(const Tensor& tensor, const char* what, const Shape& shape) {
  if (tensor.size() != element_count(shape)) {
    fail("its {} have the shape {}, but K, N, bits and block_size call for {}.", what, shape_text(tensor.shape()),
         shape_text(shape));
  }
  return tensor.reshaped(shape);
}

// Integer zeros are packed like codes, each row filled up to a byte. Float ones are not packed.
Tensor read_zeros(const Tensor& stored, int64_t rows, int64_t groups, int bits) {
  const DType dtype = stored.dtype();
  if (is_float(dtype)) return sized(stored, "zero points", {rows, groups});
  if (dtype != DType::uint8) fail("its zero points are {}, not uint8 or a float type.", name_of(dtype));
  const int64_t row_bytes = divide_up(groups * bits, 8);
  const Tensor packed = sized(stored, "zero points", {rows, row_bytes});
  Tensor zeros = Tensor::zeros(DType::uint8, {rows, groups});
  for (int64_t row = 0; row < rows; ++row) {
    read_bit_stream(packed.data(), row * row_bytes * 8, bits,
                    zeros.mutable_values<uint8_t>().subspan(row * groups, groups));
  }
  return zeros;
}

void sort_codes(Weights& weights, const Shape& order) {
  const WeightFormat& format = weights.format;
  const int64_t depth = format.shape.channels;
  const Tensor sorted = Tensor::zeros(DType::uint8, weights.data.shape());
  std::vector<uint8_t> codes(depth);
  std::vector<uint8_t> sorted_codes(depth);
  for (int64_t row = 0; row < format.shape.rows; ++row) {
    weights.read_codes(row, codes);
    for (int64_t k = 0; k < depth; ++k) sorted_codes[k] = codes[order[k]];
    write_bit_stream(sorted_codes, format.code.bits, sorted.mutable_data(), row * weights.row_stride);
  }
  weights.data = sorted;
}

Weights read_coded(const Call& call, SourceTensor& matrix, int bits, int64_t group) {
  const int64_t rows = matrix.shape[0];
  const int64_t groups = divide_up(matrix.shape[1], group);
  Weights weights;
  weights.data = sized(absorbed_input(call, kCodes, matrix), "weights", {rows, groups, group * bits / 8});
  weights.row_stride = groups * group * bits;
  weights.scales = sized(absorbed_input(call, kScales, matrix), "scales", {rows, groups});
  if (weights.data.dtype() != DType::uint8 || !is_float(weights.scales.dtype()))
    fail("its weights must be uint8, and its scales floats.");
  if (call.has_input(kZeros)) weights.zeros = read_zeros(absorbed_input(call, kZeros, matrix), rows, groups, bits);
  weights.format = {{rows, 1, matrix.shape[1]}, {bits}, {weights.scales.dtype(), group, !weights.zeros}};
  return weights;
}

// Whether the codes, scales and zeros are known before a run.
bool has_constant_codes(const Call& call) {
  return std::ranges::all_of(std::array{kCodes, kScales, kZeros}, [&](Input index) {
    return !call.has_input(index) || call.builder().graph().values[call.input_as_stored(index)].is_foldable;
  });
}

Values import_matmul_nbits(const Call& call) {
  const int64_t depth = call.integer("K");
  const int64_t rows = call.integer("N");
  const int64_t group = call.integer("block_size");
  const int64_t width = call.integer("bits", 4);
  if (std::ranges::find(kCodeWidths, width) == kCodeWidths.end())
    fail("{}-bit weights are not supported. Quantise the model to 2, 4 or 8 bits.", width);
  const auto in_range = [](int64_t size) { return size >= 1 && size <= kLongestAxis; };
  if (!in_range(depth) || !in_range(rows) || !in_range(group) || group % kSmallestGroup != 0) {
    fail("K is {}, N is {} and block_size is {}, but they must be positive, and block_size a multiple of {}.", depth,
         rows, group, kSmallestGroup);
  }
  if (call.flag("weight_prepacked"))
    fail("its weights are packed for one GPU, which is not supported. Use an export without weight_prepacked.");
  const Shape order =
      call.has_input(kGroupIndex) ? order_by_group(call.constant_input(kGroupIndex), depth, group) : Shape();

  // The graph has no name for the matrix, so it goes by what it is made of.
  const std::string name = fmt::format("|MatMulNBits|{},{},{},{},{},{}", rows, depth, call.input_key(kCodes),
                                       call.input_key(kScales), call.input_key(kZeros), call.input_key(kGroupIndex));
  std::shared_ptr<SourceTensor> matrix = has_constant_codes(call) ? call.catalog().find(name) : nullptr;
  if (!matrix) {
    matrix = call.catalog().add({.name = name, .shape = {rows, depth}, .is_computed = true});
    Weights& coded = matrix->coded.emplace(read_coded(call, *matrix, static_cast<int>(width), group));
    if (!order.empty()) sort_codes(coded, order);
  }
  if (matrix->shape != Shape{rows, depth}) fail("its weights were saved as {}.", shape_text(matrix->shape));

  Builder& builder = call.builder();
  const ValueId a = order.empty() ? call.input(kA) : builder.transform_input(call.input(kA), Permutation{order});
  const ValueId weights =
      builder.graph().add_weights(layer_weights(matrix, {}, {rows, 1, depth}, DType::float32), {rows, depth});
  constexpr int64_t kInt8Accuracy = 4;
  const Conv layer = {.needs_float_input = call.integer("accuracy_level", 0) != kInt8Accuracy};
  return {builder.add(layer, {a, weights, call.input_or_absent(kBias)})};
}

}  // namespace

Operators low_bit_operators() { return {{"com.microsoft::MatMulNBits", import_matmul_nbits}}; }

}  // namespace nybble::onnx
