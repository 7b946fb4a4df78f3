#pragma once

#include <string>
#include <vector>

#include "media/image_preparation.h"
#include "nybble/tensor_info.h"

namespace nybble {

// Reads each [NAME=]FILE: npy, npz, an ONNX tensor, or an image. Unnamed files go to the remaining inputs in order,
// those without a default first. The results are aligned, in the order of `inputs`, and cast to their types. Shapes are
// not checked, nor that every input was given.
std::vector<NamedTensor> load_inputs(const std::vector<std::string>& arguments, const std::vector<TensorInfo>& inputs,
                                     const ImageSettings& image_settings);

// The same for one file of arrays that has been read already.
std::vector<NamedTensor> load_inputs_from(const Blob& file, const std::vector<TensorInfo>& inputs);

}  // namespace nybble
