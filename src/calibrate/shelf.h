#pragma once

#include <filesystem>

#include "base/scratch_file.h"
#include "calibrate/block_plan.h"
#include "calibrate/journal.h"

namespace nybble::calibration {

// Keeps quantised matrices on disk until they are needed. It must outlive what it gives.
class Shelf {
 public:
  explicit Shelf(const std::filesystem::path& beside) : file_(beside) {}

  // Each of a subject's matrices in turn.
  using Quantizer = FunctionRef<QuantizedPart(const Weights& matrix, size_t index)>;
  runtime::FinishedMatrices put(const Subject& subject, Quantizer quantize);

  // From what `put` gave, an entry for a journal; and the same from that again.
  static std::string entry_of(const Subject& subject, const runtime::FinishedMatrices& finished);
  runtime::FinishedMatrices put_back(const Subject& subject, const Quantization& format, std::string_view entry);

 private:
  runtime::FinishedMatrix put(QuantizedPart part);

  ScratchFile file_;
};

}  // namespace nybble::calibration
