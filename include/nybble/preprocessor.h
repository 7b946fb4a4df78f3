#pragma once

#include <memory>
#include <string>

#include "nybble/export.h"
#include "nybble/image.h"
#include "nybble/model.h"

namespace nybble {

class ImagePreparer;

/// Turns camera frames and image files into a model's input: it converts, resizes, pads and normalises them. It never
/// changes; copies share it, and are safe to use from any thread. Every function reports failure by throwing an Error.
class NYBBLE_API Preprocessor {
 public:
  /// Without a name, it is for the model's first input.
  explicit Preprocessor(const Model& model, const ImageOptions& options = {}, const std::string& input_name = "");

  PreparedImage prepare(const ImageInput& image) const;

 private:
  std::shared_ptr<const ImagePreparer> preparer_;
  int threads_;
};

}  // namespace nybble
