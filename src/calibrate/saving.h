// Quantises a model into a .nyb file: by plain rounding or by calibration, as the options ask, and with a check.
#pragma once

#include "calibrate/calibrate.h"
#include "runtime/source_digest.h"

namespace nybble::calibration {

// Whether the options ask for calibration, if `model` suits it. Without a model: whether they may.
bool calls_for_calibration(const Options& options, const ImportedModel* model);

// Stands for all that decides a job's result. `content` is the source's digest. It is empty if the data can be read
// only once.
std::string job_key(const Job& job, const Digest& content, runtime::SourceDigester& digester);

// As nybble::quantize, or with `must_calibrate` as nybble::calibrate. Errors name the model, the data or the output.
QuantizeResult save_quantized(const Job& job, bool must_calibrate, const std::filesystem::path& output,
                              const QuantizeProgress& progress);

}  // namespace nybble::calibration
