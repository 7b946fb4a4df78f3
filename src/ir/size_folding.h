// Shape arithmetic: small integer tensors whose elements are known as Dims.
#pragma once

#include <optional>
#include <span>

#include "ir/graph.h"

namespace nybble {

// Tensors with more elements are data, not shapes.
constexpr int64_t kMostFoldedSizes = 256;

// Whether a value of this type could be held as Sizes.
bool could_be_sizes(const Type& type);

// The elements of `op`'s result, of shape `shape`, when they can be written as Dims.
std::optional<Dims> fold_sizes(const Op& op, std::span<const Sizes> inputs, const Shape& shape);

}  // namespace nybble
