#pragma once

#include <string>
#include <vector>

#include "nybble/tensor.h"

namespace nybble {

/// An input or output of a model.
struct TensorInfo {
  std::string name;
  DType dtype;
  /// -1 where a size is not fixed.
  Shape shape;
  /// One for each dimension: "" where it is fixed or unnamed.
  std::vector<std::string> dimension_names;
  /// The input has a default, so a run may leave it out.
  bool optional = false;
};

}  // namespace nybble
