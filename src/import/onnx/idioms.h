// Small pieces of graph that several operators are made of.
#pragma once

#include "ir/builder.h"

namespace nybble::onnx {

// function(x, scalar), in x's type.
ValueId with_scalar(Builder& builder, Function function, ValueId x, double scalar);

// The one element of a constant.
std::optional<double> constant_scalar(Builder& builder, ValueId value);

// A size as an int64 scalar, and the reverse for a tensor of one element.
ValueId size_value(Builder& builder, const Dim& size);
Dim read_size(Builder& builder, ValueId value);

// Indices along an axis of `size`, made non-negative. Looking them up in a list of positions also checks their range.
ValueId checked_indices(Builder& builder, ValueId indices, const Dim& size);
// flat * size + index, or the index if `flat` is absent.
ValueId add_coordinate(Builder& builder, ValueId flat, const Dim& size, ValueId index);

// The int64 places of the elements that are not zero, in the flattened tensor.
ValueId positions_of_non_zeros(Builder& builder, ValueId x);

// A MatMul, in a form that becomes a layer if one side is constant.
ValueId multiply_matrices(Builder& builder, ValueId a, ValueId b);

}  // namespace nybble::onnx
