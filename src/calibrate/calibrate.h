#pragma once

#include <filesystem>

#include "formats/model_source.h"
#include "media/image_preparation.h"
#include "nybble/quantize.h"

namespace nybble::calibration {

// As nybble::calibrate. Errors name the model, the data or the output.
QuantizeResult save_calibrated(const ModelSource& source, const std::filesystem::path& output, const Options& options,
                               const Calibration& calibration, const ImageOptions& images,
                               const QuantizeProgress& progress);

}  // namespace nybble::calibration
