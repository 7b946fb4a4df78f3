// Operators that make tensors, or rearrange all of one.
#include <algorithm>

#include "base/elements.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

Values import_constant(const Call& call) {
  const auto tensor = [&]() -> Tensor {
    if (const Attribute* value = call.find("value", Attribute::Kind::tensor)) return value->tensor;
    if (const Attribute* value = call.find("value_float", Attribute::Kind::f))
      return Tensor::from(std::vector{value->f}, {});
    if (const Attribute* value = call.find("value_int", Attribute::Kind::i))
      return Tensor::from(std::vector{value->i}, {});
    if (const Attribute* value = call.find("value_floats", Attribute::Kind::floats))
      return Tensor::from(value->floats, {std::ssize(value->floats)});
    if (const Attribute* value = call.find("value_ints", Attribute::Kind::ints))
      return Tensor::from(value->ints, {std::ssize(value->ints)});
    fail("only numeric constants are supported. Export the model without strings.");
  }();
  return {call.builder().constant(tensor)};
}

Dims shape_input(const Call& call, size_t index) { return call.builder().read_sizes(call.input(index)); }

Values import_constant_of_shape(const Call& call) {
  Builder& builder = call.builder();
  const Attribute* value = call.find("value", Attribute::Kind::tensor);
  const ValueId fill =
      value != nullptr ? builder.constant(value->tensor.reshaped({})) : builder.scalar(0, DType::float32);
  return {builder.expand(fill, shape_input(call, 0))};
}

Values import_shape(const Call& call) {
  const Dims shape = call.builder().shape(call.input_as_stored(0));
  const auto rank = std::ssize(shape);
  const auto bound = [rank](int64_t index) { return std::clamp<int64_t>(index < 0 ? index + rank : index, 0, rank); };
  const int64_t first = bound(call.integer("start", 0));
  const int64_t end = std::max(first, bound(call.integer("end", rank)));
  return {call.builder().sizes({Dims(shape.begin() + first, shape.begin() + end), {end - first}, DType::int64})};
}

Values import_size(const Call& call) {
  return {call.builder().sizes({{product(call.builder().shape(call.input_as_stored(0)))}, {}, DType::int64})};
}

// The size that a -1 stands for. Equal factors are cancelled first, since Dims cannot divide every product.
Dim remaining_size(Dims from, const Dims& others) {
  Dim divisor = 1;
  for (const Dim& other : others) {
    if (const auto same = std::ranges::find(from, other); same != from.end()) {
      from.erase(same);
    } else {
      divisor = divisor * other;
    }
  }
  return floor_div(product(from), divisor);
}

Values import_reshape(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input_as_stored(0);
  const Dims from = builder.shape(x);
  Dims to = shape_input(call, 1);
  // A size that comes from another tensor's shape is taken as it is; one that comes from data may be a 0 or a -1.
  const auto may_be_special = [](const Dim& size) { return size.is_constant() || !size.is_at_least(0); };
  for (size_t axis = 0; axis < std::min(from.size(), to.size()) && !call.flag("allowzero"); ++axis) {
    if (may_be_special(to[axis])) to[axis] = max(select(is_equal(to[axis], 0), from[axis], to[axis]), Dim(-2));
  }
  if (const auto open = std::ranges::find(to, Dim(-1)); open != to.end()) {
    Dims others = to;
    others.erase(others.begin() + (open - to.begin()));
    *open = remaining_size(from, others);
  } else if (const Dim total = product(from); product(to) != total) {
    Dim known = 1;
    for (const Dim& size : to) known = known * max(size, size * -1);
    for (Dim& size : to) {
      if (!size.is_constant() && !size.is_at_least(0))
        size = max(size, is_less(size, 0) * floor_div(total, max(known, Dim(1))));
    }
  }
  return {builder.reshape(x, to)};
}

Values import_flatten(const Call& call) {
  const ValueId x = call.input_as_stored(0);
  const Dims shape = call.builder().shape(x);
  const int64_t listed = call.integer("axis", 1);
  const int64_t axis = listed == std::ssize(shape) ? listed : resolve_axis(listed, std::ssize(shape));
  return {call.builder().reshape(x, {product(std::span(shape).first(axis)), product(std::span(shape).subspan(axis))})};
}

// With no axes listed, an axis whose size is not fixed stays, since the number of axes must be known at load.
Values import_squeeze(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input_as_stored(0);
  const Dims from = builder.shape(x);
  if (const std::optional<AxisList> axes = call.axes(1, std::ssize(from)); axes && axes->size() > 0)
    return {builder.reshape(x, axes->dropped_from(from))};
  Dims to;
  for (const Dim& size : from) {
    if (size == 1) continue;
    builder.assume().require(Dim(1) - is_equal(size, 1),
                             "a Squeeze with no axes cannot drop an axis of {} whose size is not fixed.", {from});
    to.push_back(size);
  }
  return {builder.reshape(x, to)};
}

Values import_unsqueeze(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input_as_stored(0);
  const Dims listed = call.sizes("axes", 1).value_or(Dims());
  return {
      builder.reshape(x, AxisList(builder, listed, builder.rank(x) + std::ssize(listed)).added_to(builder.shape(x)))};
}

Values import_transpose(const Call& call) {
  const ValueId x = call.input(0);
  Shape reversed = all_axes(call.builder().rank(x));
  std::ranges::reverse(reversed);
  return {call.builder().transpose(x, call.integers("perm").value_or(reversed))};
}

Values import_concat(const Call& call) {
  const Values parts = call.inputs();
  const int64_t axis = resolve_axis(call.integer("axis"), call.builder().rank(parts[0]));
  return {parts.size() == 1 ? parts[0] : call.builder().add(Concat{axis}, parts)};
}

Values import_tile(const Call& call) {
  Builder& builder = call.builder();
  ValueId x = call.input(0);
  const Dims repeats = shape_input(call, 1);
  if (std::ssize(repeats) != builder.rank(x)) fail("it has {} repeats for {} axes.", repeats.size(), builder.rank(x));
  for (int64_t axis = 0; axis < std::ssize(repeats); ++axis) {
    if (repeats[axis] == 1) continue;
    Dims shape = builder.shape(x);
    const Dim outer = product(std::span(shape).first(axis));
    const Dim inner = product(std::span(shape).subspan(axis));
    shape[axis] = shape[axis] * repeats[axis];
    x = builder.reshape(builder.expand(builder.reshape(x, {outer, 1, inner}), {outer, repeats[axis], inner}), shape);
  }
  return {x};
}

Values import_range(const Call& call) {
  Builder& builder = call.builder();
  const auto scalar = [&](size_t index) { return builder.reshape(call.input(index), {}); };
  const ValueId start = scalar(0);
  const ValueId step = scalar(2);
  const ValueId distance = builder.apply(Function::subtract, {scalar(1), start});
  const DType dtype = builder.dtype(start);
  Dim count;
  if (is_float(dtype)) {
    require_step(builder,
                 Dim(1) - builder.read_sizes(builder.apply(Function::equal, {step, builder.scalar(0, dtype)}))[0]);
    count = builder.read_sizes(builder.apply(Function::ceil, {builder.apply(Function::divide, {distance, step})}))[0];
  } else {
    const Dim length = builder.read_sizes(distance)[0];
    const Dim stride = builder.read_sizes(step)[0];
    require_step(builder, stride);
    count = ceil_div(length, stride);
  }
  const ValueId positions = builder.cast(builder.add(Iota{max(count, Dim(0))}, {}), dtype);
  return {builder.apply(Function::add, {builder.apply(Function::multiply, {positions, step}), start})};
}

// The input's batch, channels, height and width, and the block size.
std::pair<Dims, int64_t> image_and_block(const Call& call) {
  const Dims shape = call.builder().shape(call.input(0));
  const int64_t block = call.integer("blocksize");
  if (shape.size() != 4 || block < 1 || block > kLongestAxis)
    fail("it needs an input with four axes and a positive blocksize.");
  return {shape, block};
}

bool has_channels_outermost(const Call& call) { return call.choice("mode", {"DCR", "CRD"}) == 1; }

Values import_depth_to_space(const Call& call) {
  Builder& builder = call.builder();
  const auto [shape, block] = image_and_block(call);
  const Dim channels = floor_div(shape[1], block * block);
  const ValueId blocks =
      has_channels_outermost(call)
          ? builder.transpose(builder.reshape(call.input(0), {shape[0], channels, block, block, shape[2], shape[3]}),
                              {0, 1, 4, 2, 5, 3})
          : builder.transpose(builder.reshape(call.input(0), {shape[0], block, block, channels, shape[2], shape[3]}),
                              {0, 3, 4, 1, 5, 2});
  return {builder.reshape(blocks, {shape[0], channels, shape[2] * block, shape[3] * block})};
}

Values import_space_to_depth(const Call& call) {
  Builder& builder = call.builder();
  const auto [shape, block] = image_and_block(call);
  const Dim height = floor_div(shape[2], block);
  const Dim width = floor_div(shape[3], block);
  const ValueId blocks = builder.reshape(call.input(0), {shape[0], shape[1], height, block, width, block});
  const Shape order = has_channels_outermost(call) ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4};
  return {builder.reshape(builder.transpose(blocks, order), {shape[0], shape[1] * block * block, height, width})};
}

}  // namespace

Operators shape_operators() {
  return {
      {"Concat", import_concat},
      {"Constant", import_constant},
      {"ConstantOfShape", import_constant_of_shape},
      {"DepthToSpace", import_depth_to_space},
      {"Expand", [](const Call& call) { return Values{call.builder().expand(call.input(0), shape_input(call, 1))}; }},
      {"Flatten", import_flatten},
      {"Range", import_range},
      {"Reshape", import_reshape},
      {"Shape", import_shape},
      {"Size", import_size},
      {"SpaceToDepth", import_space_to_depth},
      {"Squeeze", import_squeeze},
      {"Tile", import_tile},
      {"Transpose", import_transpose},
      {"Unsqueeze", import_unsqueeze},
  };
}

}  // namespace nybble::onnx
