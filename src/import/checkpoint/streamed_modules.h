// Quantised modules whose rows lie in the file as streams of codes, with their scales in tensors beside them.
#pragma once

#include "import/checkpoint/coded_modules.h"

namespace nybble::families {

// MLX's: integers with offsets, MXFP4, NVFP4 or MXFP8.
CodedModules find_mlx_modules(const Json& settings, TensorCatalog& tensors);
// FP8, MXFP4, NVFP4 and integers, as transformers, ModelOpt and compressed-tensors name them.
CodedModules find_scaled_modules(const Json& settings, TensorCatalog& tensors);

[[noreturn]] void refuse_packing(const std::string& module);

}  // namespace nybble::families
