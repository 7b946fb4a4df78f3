#pragma once

#include "formats/model_source.h"
#include "nybble/image.h"

namespace nybble {

struct ImageSettings {
  // ModelSource::open_config, or null. It is asked for the model's settings only when there is an image.
  FileOpener open_config = {};
  ImageOptions options = {};       // These outrank those.
  bool tolerates_unknown = false;  // See tolerates_unknown_settings.
};

// Throws for options that no model could take.
void check_image_options(const ImageOptions& options);

// The user's options for this model. What they leave open comes from those that it was saved with.
ImageSettings image_settings_for(const ModelSource& source, ImageOptions given);

// The same model, with these options among the files that saving it keeps.
ModelSource with_image_settings(ModelSource source, const ImageOptions& given);

}  // namespace nybble
