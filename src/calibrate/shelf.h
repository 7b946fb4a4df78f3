#pragma once

#include <filesystem>

#include "base/scratch_file.h"
#include "runtime/save.h"

namespace nybble::calibration {

// Keeps quantised matrices on disk until they are needed. It must outlive what it gives.
class Shelf {
 public:
  explicit Shelf(const std::filesystem::path& beside) : file_(beside) {}

  runtime::FinishedMatrix put(QuantizedPart part);

 private:
  ScratchFile file_;
};

}  // namespace nybble::calibration
