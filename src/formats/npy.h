#pragma once

#include <string>

#include "base/mapped_file.h"
#include "nybble/tensor.h"

namespace nybble {

// Reads any version, byte order and memory order. The result is aligned, and may be a read-only view of `file`.
// Errors name `file`.
Tensor read_npy(const Blob& file);

// The bytes that precede the elements in an npy file. NumPy has no bfloat16, so `dtype` must be another.
std::string npy_header(DType dtype, const Shape& shape);

}  // namespace nybble
