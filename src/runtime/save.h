#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "formats/model_source.h"
#include "import/import.h"
#include "nybble/quantize.h"
#include "quant/layer_weights.h"

namespace nybble::runtime {

// Writes a model as a .nyb file, a few megabytes at a time. Errors name the model or the output.
QuantizeResult save_model(const ModelSource& source, const std::filesystem::path& output, const Options& options,
                          const QuantizeProgress& progress);

// A matrix that has been quantised already, and is read back when its turn comes.
struct FinishedMatrix {
  WeightFormat format;
  Corrections corrections;
  std::function<Weights()> read;
};
using FinishedMatrices = std::map<MatrixKey, FinishedMatrix>;

// The two halves of `save_model`, for a caller that quantises matrices itself in between. The first gives a rewritten
// graph. In the second, the matrices that are not `finished` follow the options.
ImportedModel import_for_saving(const ModelSource& source, const Options& options, ImportSettings settings);
QuantizeResult save_imported(const ModelSource& source, ImportedModel model, const FinishedMatrices& finished,
                             const std::filesystem::path& output, const Options& options,
                             const QuantizeProgress& progress);

}  // namespace nybble::runtime
