#pragma once

#include <filesystem>

#include "calibrate/journal.h"
#include "import/import.h"
#include "media/image_preparation.h"
#include "nybble/quantize.h"
#include "runtime/save.h"

namespace nybble::calibration {

constexpr std::string_view kNoData = "none";

inline bool has_data(const Options& options) { return !options.calibrate.empty() && options.calibrate != kNoData; }

// The data is Options::calibrate.
struct Job {
  const ModelSource& source;
  const Options& options;
  int64_t size = 0;  // As in Calibration.
  ImageOptions images = {};

  // Under a size, an ONNX model's tables are quantised too.
  ImportSettings import_settings() const {
    return {.has_tables_as_layers = size != 0 && source.kind == ModelSource::Kind::onnx,
            .wants_prediction_head = size == 0};
  }
};

// `model` is from import_for_saving, with the job's settings. `saving` has no finished matrices.
QuantizeResult calibrate_and_save(const Job& job, const ImportedModel& model, runtime::Saving saving, Journal& journal);

}  // namespace nybble::calibration
