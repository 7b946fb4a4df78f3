#pragma once

#include <filesystem>

#include "formats/model_source.h"
#include "nybble/quantize.h"

namespace nybble::runtime {

// Writes a model as a .nyb file, a few megabytes at a time. Errors name the model or the output.
QuantizeResult save_model(const ModelSource& source, const std::filesystem::path& output, const Options& options,
                          const QuantizeProgress& progress);

}  // namespace nybble::runtime
