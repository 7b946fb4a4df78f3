#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "formats/model_source.h"

namespace nybble {

enum class ChannelOrder : uint8_t { rgb, bgr };

struct ImageSettings {
  // ModelSource::open_config, or null. It is asked for the model's settings only when there is an image.
  FileOpener open_config;
  // These outrank the config. They are on the 0..1 scale: one value, or one for each of the model's channels, in the
  // model's order. Empty when not given.
  std::vector<double> mean;
  std::vector<double> deviation;
  std::optional<ChannelOrder> channel_order;
  bool tolerates_unknown = false;  // See tolerates_unknown_settings.

  // Throws for a mean or deviation that no model could take.
  void check() const;
};

// The user's settings for this model. What they leave open comes from those that it was saved with.
ImageSettings image_settings_for(const ModelSource& source, ImageSettings given);

// The same model, with these settings among the files that saving it keeps.
ModelSource with_image_settings(ModelSource source, const ImageSettings& given);

}  // namespace nybble
