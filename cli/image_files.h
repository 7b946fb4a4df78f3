#pragma once

#include <string>
#include <vector>

#include "nybble/image.h"
#include "nybble/labels.h"
#include "terminal.h"

namespace nybble::cli {

// The images that a command was given. One that cannot be read is reported, and the others go on.
class ImageFiles {
 public:
  ImageFiles(const std::vector<std::string>& paths, std::string participle);

  const std::vector<ImageInput>& inputs() const { return inputs_; }
  OnBadImage on_bad_image();
  void show_progress(size_t done);

  // Those that were read, in order.
  std::vector<std::string> names();
  void add_to(JsonObject& result);
  // Throws if any was not.
  void finish() const;

 private:
  std::vector<ImageInput> inputs_;
  std::vector<std::string> errors_;  // For each, or empty.
  WorkBar bar_;
};

}  // namespace nybble::cli
