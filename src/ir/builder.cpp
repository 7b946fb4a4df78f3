#include "ir/builder.h"

#include <algorithm>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "ir/axes.h"
#include "ir/plain_transform.h"
#include "ir/size_folding.h"
#include "quant/source_tensor.h"

namespace nybble {
namespace {

bool has_symbols(Op op) {
  bool found = false;
  for_each_dim(op, [&](const Dim& dim) { found = found || !dim.is_constant(); });
  return found;
}

}  // namespace

ValueId Builder::input(std::string name, Type type) {
  const ValueId value = graph_.add_value({.type = std::move(type)});
  graph_.inputs.push_back({std::move(name), value});
  return value;
}

ValueId Builder::scalar(double value, DType dtype) {
  Tensor tensor = Tensor::zeros(dtype, {});
  store_double(dtype, tensor.mutable_data(), 0, value);
  return constant(std::move(tensor));
}

ValueId Builder::sizes(Sizes sizes) {
  if (const auto values = constant_values(sizes.values))
    return constant(Tensor::from(*values, sizes.shape).to(sizes.dtype));
  return add(std::move(sizes), {});
}

std::vector<ValueId> Builder::add_with_outputs(Op op, std::vector<ValueId> inputs) {
  std::vector<const Type*> input_types;
  bool is_foldable = !has_symbols(op) && !std::holds_alternative<Random>(op);
  for (const ValueId input : inputs) {
    input_types.push_back(input == kAbsent ? nullptr : &graph_.type(input));
    is_foldable = is_foldable && (input == kAbsent || graph_.values[input].is_foldable);
  }
  Assumptions assumptions = assume();
  std::vector<Type> types = infer_types(op, input_types, assumptions);

  if (!is_foldable && types.size() == 1) {
    if (std::optional<Sizes> folded = try_folding(op, inputs, types[0])) return {sizes(std::move(*folded))};
  }
  std::vector<ValueId> outputs;
  outputs.reserve(types.size());
  for (Type& type : types) outputs.push_back(graph_.add_value({.type = std::move(type), .is_foldable = is_foldable}));
  graph_.append({node_name_, std::move(op), std::move(inputs), outputs});
  return outputs;
}

std::optional<Sizes> Builder::try_folding(const Op& op, const std::vector<ValueId>& inputs, const Type& result) {
  const std::optional<Shape> shape = constant_values(result.shape);
  if (!shape || !could_be_sizes(result)) return std::nullopt;
  std::vector<Sizes> operands;
  for (const ValueId input : inputs) {
    std::optional<Sizes> operand = input == kAbsent ? std::nullopt : sizes_of(input);
    if (!operand) return std::nullopt;
    operands.push_back(std::move(*operand));
  }
  std::optional<Dims> values = fold_sizes(op, operands, *shape);
  if (!values) return std::nullopt;
  return Sizes{std::move(*values), *shape, result.dtype};
}

ValueId Builder::transform_input(ValueId x, const InputTransform& transform) {
  const auto [op, operand] = plain_transform(transform, rank(x) - 1);
  return add(op, {x, constant(operand)});
}

ValueId Builder::cast(ValueId value, DType dtype) {
  return graph_.type(value).dtype == dtype ? value : add(Cast{dtype}, {value});
}

ValueId Builder::reshape(ValueId value, Dims shape) {
  return graph_.shape(value) == shape ? value : add(Reshape{std::move(shape)}, {value});
}

ValueId Builder::expand(ValueId value, const Dims& shape) {
  Dims result = assume().broadcast_shapes(shape, graph_.shape(value));
  return graph_.shape(value) == result ? value : add(Expand{std::move(result)}, {value});
}

ValueId Builder::transpose(ValueId value, Shape order) {
  return order == all_axes(rank(value)) ? value : add(Transpose{std::move(order)}, {value});
}

ValueId Builder::move_axis(ValueId value, int64_t from, int64_t to) {
  Shape order = all_axes(rank(value));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(value, std::move(order));
}

ValueId Builder::narrow(ValueId value, int64_t axis, Dim start, Dim size) {
  if (start == 0 && size == graph_.shape(value)[axis]) return value;
  Slice slice = whole_slice(shape(value));
  slice.starts[axis] = std::move(start);
  slice.sizes[axis] = std::move(size);
  return add(std::move(slice), {value});
}

std::optional<Tensor> Builder::constant_of(ValueId value) {
  if (!graph_.values[value].is_foldable) return std::nullopt;
  return folder_(graph_, value);
}

std::function<Tensor()> Builder::deferred(ValueId value, std::vector<std::shared_ptr<SourceTensor>>& sources) const {
  Graph nodes;
  const ValueId result = nodes.copy_foldable(graph_, value);
  for (const Value& input : nodes.values) {
    if (input.source) sources.push_back(input.source);
  }
  if (const Value& leaf = nodes.values[result]; leaf.source && leaf.producer < 0 && !leaf.constant)
    return [source = leaf.source] { return source->elements(); };
  return [nodes = std::move(nodes), result, folder = folder_] {
    Graph scratch = nodes;
    return Tensor(folder(scratch, result));
  };
}

std::optional<Sizes> Builder::sizes_of(ValueId value) {
  if (!could_be_sizes(graph_.type(value))) return std::nullopt;
  if (const std::optional<Tensor> tensor = constant_of(value)) {
    return Sizes{to_dims(to_vector<int64_t>(*tensor)), tensor->shape(), tensor->dtype()};
  }
  const Node* producer = graph_.producer(value);
  const auto* sizes = producer != nullptr ? std::get_if<Sizes>(&producer->op) : nullptr;
  return sizes != nullptr ? std::optional(*sizes) : std::nullopt;
}

Dims Builder::read_sizes(ValueId value) {
  if (const std::optional<Tensor> tensor = constant_of(value)) return to_dims(to_vector<int64_t>(*tensor));
  value = cast(value, DType::int64);
  if (const std::optional<Sizes> known = sizes_of(value)) return known->values;
  if (!could_be_sizes(graph_.type(value))) {
    fail("it takes sizes from a tensor of shape {}, but how many there are must be fixed and small.",
         dims_text(shape(value)));
  }
  Dims symbols(product(shape(value)).value());
  for (Dim& symbol : symbols) symbol = Dim::number_symbol((*symbol_count_)++, "?");
  add_with_outputs(ReadSizes{symbols}, {value});
  return symbols;
}

Builder Builder::nested() const {
  Builder builder(folder_);
  builder.symbol_count_ = symbol_count_;
  builder.node_name_ = node_name_;
  return builder;
}

}  // namespace nybble
