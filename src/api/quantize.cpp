#include "nybble/quantize.h"

#include "calibrate/saving.h"
#include "hub/model_name.h"
#include "media/image_settings.h"
#include "runtime/model.h"

namespace nybble {
namespace {

// There are no image options here, so only those of a saved source are kept.
ModelSource source_to_save(const std::string& model) { return with_image_settings(open_model_source(model), {}); }

}  // namespace

QuantizeResult quantize(const std::string& model, const std::string& output, const Options& options,
                        const QuantizeProgress& progress) {
  runtime::check_options(options);
  return calibration::save_quantized({source_to_save(model), options}, /*must_calibrate=*/false, output, progress);
}

QuantizeResult calibrate(const std::string& model, const std::string& output, const Calibration& calibration,
                         const Options& options, const QuantizeProgress& progress) {
  runtime::check_options(options);
  Options with_data = options;
  if (!calibration.data.empty()) with_data.calibrate = calibration.data;
  return calibration::save_quantized({source_to_save(model), with_data, calibration.size}, /*must_calibrate=*/true,
                                     output, progress);
}

}  // namespace nybble
