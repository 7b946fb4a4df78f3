#include "ir/size_folding.h"

#include <algorithm>

#include "base/shape.h"
#include "ir/indexing.h"

namespace nybble {
namespace {

Dims read_view(const Dims& values, const StridedView& view, const Shape& shape) {
  Dims result;
  for (int64_t index = 0; index < element_count(shape); ++index) {
    int64_t source = view.offset;
    int64_t rest = index;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) source += rest % shape[axis] * view.strides[axis];
    result.push_back(values[source]);
  }
  return result;
}

Dim divide_towards_zero(const Dim& a, const Dim& b) {
  return select(is_less(a * b, 0), ceil_div(a, b), floor_div(a, b));
}

std::optional<Dim> apply(Function function, const Dims& x, bool are_booleans = false) try {
  switch (function) {
    case Function::abs: return max(x[0], x[0] * -1);
    case Function::negate: return x[0] * -1;
    case Function::add: return x[0] + x[1];
    case Function::subtract: return x[0] - x[1];
    case Function::multiply: return x[0] * x[1];
    case Function::divide: return divide_towards_zero(x[0], x[1]);
    case Function::modulo: return x[0] - floor_div(x[0], x[1]) * x[1];
    case Function::remainder: return x[0] - divide_towards_zero(x[0], x[1]) * x[1];
    case Function::min: return min(x[0], x[1]);
    case Function::max: return max(x[0], x[1]);
    case Function::bit_xor: return are_booleans ? std::optional(Dim(1) - is_equal(x[0], x[1])) : std::nullopt;
    case Function::equal: return is_equal(x[0], x[1]);
    case Function::less: return is_less(x[0], x[1]);
    case Function::less_equal: return Dim(1) - is_less(x[1], x[0]);
    case Function::select: return select(x[0], x[1], x[2]);
    default: return std::nullopt;
  }
} catch (const Error&) {
  return std::nullopt;  // A Dim cannot overflow or be divided by zero, but a tensor can, so it is left to the kernels.
}

std::optional<Dims> fold_elementwise(Function function, std::span<const Sizes> inputs, const Shape& shape) {
  std::vector<Dims> operands(element_count(shape));
  for (const Sizes& input : inputs) {
    const Dims values = read_view(input.values, {.strides = broadcast_strides(input.shape, shape.size())}, shape);
    for (size_t i = 0; i < values.size(); ++i) operands[i].push_back(values[i]);
  }
  Dims result;
  for (const Dims& element : operands) {
    const std::optional<Dim> value = apply(function, element, inputs[0].dtype == DType::boolean);
    if (!value) return std::nullopt;
    result.push_back(*value);
  }
  return result;
}

std::optional<Dims> fold_gather(const Sizes& table, const Sizes& indices) {
  const auto positions = constant_values(indices.values);
  if (table.shape.size() != 1 || !positions) return std::nullopt;
  Dims result;
  for (const int64_t index : *positions) result.push_back(table.values[gather_position(index, table.shape[0])]);
  return result;
}

Dims fold_concat(int64_t axis, std::span<const Sizes> parts) {
  const int64_t outer = element_count(std::span(parts[0].shape).first(axis));
  Dims result;
  for (int64_t i = 0; i < outer; ++i) {
    for (const Sizes& part : parts) {
      const int64_t run = std::ssize(part.values) / outer;
      result.insert(result.end(), part.values.begin() + i * run, part.values.begin() + (i + 1) * run);
    }
  }
  return result;
}

std::optional<Dims> fold_reduce(Reduce::Kind kind, const Dims& values) {
  Function function{};
  switch (kind) {
    case Reduce::Kind::sum: function = Function::add; break;
    case Reduce::Kind::product: function = Function::multiply; break;
    case Reduce::Kind::max: function = Function::max; break;
    case Reduce::Kind::min: function = Function::min; break;
    default: return std::nullopt;
  }
  std::optional<Dim> total = values[0];
  for (size_t i = 1; total && i < values.size(); ++i) total = apply(function, {*total, values[i]});
  return total ? std::optional(Dims{*total}) : std::nullopt;
}

}  // namespace

bool could_be_sizes(const Type& type) {
  if (type.dtype != DType::int64 && type.dtype != DType::int32 && type.dtype != DType::boolean) return false;
  const auto shape = constant_values(type.shape);
  return shape && element_count(*shape) <= kMostFoldedSizes;
}

std::optional<Dims> fold_sizes(const Op& op, std::span<const Sizes> inputs, const Shape& shape) {
  if (inputs.empty()) return std::nullopt;
  const Dims& first = inputs[0].values;
  if (std::holds_alternative<Reshape>(op)) return first;
  if (const auto* cast = std::get_if<Cast>(&op)) {
    Dims result = first;
    if (cast->to == DType::boolean) {
      for (Dim& value : result) value = Dim(1) - is_equal(value, 0);
    }
    return result;
  }
  if (const auto* elementwise = std::get_if<Elementwise>(&op))
    return fold_elementwise(elementwise->function, inputs, shape);
  if (std::holds_alternative<Gather>(op)) return fold_gather(inputs[0], inputs[1]);
  if (const auto* concat = std::get_if<Concat>(&op)) return fold_concat(concat->axis, inputs);
  if (const auto* reduce = std::get_if<Reduce>(&op)) {
    return element_count(shape) == 1 && !first.empty() ? fold_reduce(reduce->kind, first) : std::nullopt;
  }
  if (const auto* slice = std::get_if<Slice>(&op)) {
    if (!constant_values(slice->starts) || !constant_values(slice->steps)) return std::nullopt;
  }
  if (const auto view = strided_view(op, inputs[0].shape, shape.size())) return read_view(first, *view, shape);
  return std::nullopt;
}

}  // namespace nybble
