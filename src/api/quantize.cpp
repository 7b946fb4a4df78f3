#include "nybble/quantize.h"

#include "calibrate/calibrate.h"
#include "hub/model_name.h"
#include "media/image_settings.h"
#include "runtime/model.h"
#include "runtime/save.h"

namespace nybble {
namespace {

// There are no image options here, so only those of a saved source are kept.
ModelSource source_to_save(const std::string& model) { return with_image_settings(open_model_source(model), {}); }

}  // namespace

QuantizeResult quantize(const std::string& model, const std::string& output, const Options& options,
                        const QuantizeProgress& progress) {
  runtime::check_options(options);
  return runtime::save_model(source_to_save(model), output, options, progress);
}

QuantizeResult calibrate(const std::string& model, const std::string& output, const Calibration& calibration,
                         const Options& options, const QuantizeProgress& progress) {
  runtime::check_options(options);
  return calibration::save_calibrated(source_to_save(model), output, options, calibration, {}, progress);
}

}  // namespace nybble
