#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace nybble {

// Collects what one node needs of its sizes.
class Assumptions {
 public:
  Assumptions(std::vector<Requirement>& requirements, std::string node)
      : requirements_(requirements), node_(std::move(node)) {}

  // Throws now if `condition` is 0; records it if it depends on symbols.
  void require(const Dim& condition, std::string message, std::vector<Dims> shapes);

  Dims broadcast_shapes(const Dims& a, const Dims& b);

 private:
  std::vector<Requirement>& requirements_;
  std::string node_;
};

// The types of an operation's outputs; an absent input is null. Throws if the inputs do not suit it.
std::vector<Type> infer_types(const Op& op, std::span<const Type* const> inputs, Assumptions& assumptions);

}  // namespace nybble
