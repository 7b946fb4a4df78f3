// Compares a saved model with its source on one made-up sample, a layer at a time.
#pragma once

#include <optional>

#include "import/import.h"
#include "nybble/quantize.h"

namespace nybble::calibration {

// Gives `result` its figure, and a notice if that is bad. It does nothing unless the source gives finite outputs for
// inputs that can be made up, in little memory. Throws, naming the layer, if only the saved model's are not finite.
void check_saved(const ImportedModel& source, const Blob& saved, const Options& options, QuantizeResult& result);

}  // namespace nybble::calibration
