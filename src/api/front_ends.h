// What the C and Python interfaces share.
#pragma once

#include "api/option_table.h"
#include "nybble/ops.h"

namespace nybble {

// Only `calibrate` takes a size.
QuantizeResult quantize_or_calibrate(const std::string& model, const std::string& output, const Options& options,
                                     const Calibration& calibration, const QuantizeProgress& progress);

// Decoded, or copied.
Image image_of(const ImageInput& input);

// Of the options that a model takes, those that concern a kernel and its weights.
ops::KernelOptions kernel_options(const Options& options);
ops::MatrixOptions matrix_options(const Options& options);

}  // namespace nybble
