#pragma once

#include "media/image.h"
#include "media/image_settings.h"
#include "nybble/tensor_info.h"

namespace nybble {

// Prepares `image` for `input` as transformers does for the model's image settings. A model from transformers or timm
// that has none is refused, unless the user gave a mean or a deviation. For any other, the image is resized to the
// input and scaled to 0..1. The input has 1 or 3 channels, first or last, and perhaps a batch dimension. An integer
// input gets the pixels unscaled.
Tensor prepare_image(const Image& image, const TensorInfo& input, const ImageSettings& settings);

}  // namespace nybble
