#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/mapped_file.h"
#include "nybble/tensor.h"

namespace nybble {

// The arrays of np.savez or np.savez_compressed, in the file's order. Errors name `file`.
std::vector<NamedTensor> read_npz(const Blob& file);

// Writes atomically, without compression. NumPy has no bfloat16, so that is widened to float32.
// Of several tensors with one name, the first is written.
void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors);

}  // namespace nybble
