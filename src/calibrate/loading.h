#pragma once

#include <memory>

#include "media/image_preparation.h"
#include "runtime/model.h"

namespace nybble::calibration {

// How every front end loads a model. One that is to be calibrated is first saved in the cache, unless it is there
// already, and that file is then its source. `images` say how to prepare data that is a folder of them.
std::shared_ptr<const runtime::Model> load_model(ModelSource source, const Options& options,
                                                 const ImageOptions& images = {});

}  // namespace nybble::calibration
