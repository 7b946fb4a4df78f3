#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "formats/file_opener.h"
#include "formats/image.h"
#include "nybble/tensor_info.h"

namespace nybble {

enum class ChannelOrder : uint8_t { rgb, bgr };

struct ImageSettings {
  // ModelSource::open_config, or null. It is asked for preprocessor_config.json only when there is an image.
  FileOpener open_config;
  // These outrank the config. They are on the 0..1 scale: one value, or one for each of the model's channels, in the
  // model's order. Empty when not given.
  std::vector<double> mean;
  std::vector<double> deviation;
  std::optional<ChannelOrder> channel_order;
};

// Prepares `image` for `input` as transformers does for the model's preprocessor_config.json. Without one, it is
// resized to the input and scaled to 0..1. The input has 1 or 3 channels, first or last, and perhaps a batch dimension.
// An integer input gets the pixels unscaled.
Tensor prepare_image(const Image& image, const TensorInfo& input, const ImageSettings& settings);

}  // namespace nybble
