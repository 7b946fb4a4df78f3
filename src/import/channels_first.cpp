#include "import/channels_first.h"

#include "base/elements.h"
#include "base/error.h"

namespace nybble {
namespace {

void require_channels(const Builder& builder, ValueId x) {
  if (builder.rank(x) < 2) fail("its input {} has no batch and channel axes.", dims_text(builder.shape(x)));
}

}  // namespace

ValueId widen(Builder& builder, ValueId value) {
  return is_half_width_float(builder.dtype(value)) ? builder.cast(value, DType::float32) : value;
}

ValueId add_channels_first(Builder& builder, Op op, std::vector<ValueId> inputs) {
  require_channels(builder, inputs[0]);
  const int64_t last = builder.rank(inputs[0]) - 1;
  inputs[0] = builder.move_axis(inputs[0], 1, last);
  return builder.move_axis(builder.add(std::move(op), std::move(inputs)), last, 1);
}

ValueId along_channels(Builder& builder, ValueId vector, int64_t rank) {
  Dims shape(rank - 1, 1);
  shape[0] = product(builder.shape(vector));
  return builder.reshape(vector, shape);
}

ValueId batch_norm(Builder& builder, ValueId x, const BatchNormParameters& parameters) {
  require_channels(builder, x);
  const DType dtype = builder.dtype(x);
  const auto operand = [&](ValueId vector) {
    return along_channels(builder, builder.cast(vector, dtype), builder.rank(x));
  };
  const ValueId variance =
      builder.apply(Function::add, {operand(parameters.variance), builder.scalar(parameters.epsilon, dtype)});
  const ValueId gain =
      builder.apply(Function::divide, {operand(parameters.scale), builder.apply(Function::sqrt, {variance})});
  const ValueId shift =
      builder.apply(Function::subtract,
                    {operand(parameters.bias), builder.apply(Function::multiply, {operand(parameters.mean), gain})});
  return builder.apply(Function::add, {builder.apply(Function::multiply, {x, gain}), shift});
}

ValueId global_pool(Builder& builder, ValueId x, Reduce::Kind kind) {
  require_channels(builder, x);
  return builder.rank(x) == 2 ? x : builder.add(Reduce{kind, 2, builder.rank(x) - 2}, {x});
}

}  // namespace nybble
