#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "formats/model_source.h"
#include "import/import.h"
#include "nybble/quantize.h"
#include "quant/layer_weights.h"

namespace nybble::runtime {

// A matrix that has been quantised already, and is read back when its turn comes.
struct FinishedMatrix {
  WeightFormat format;
  Corrections corrections;
  std::function<Weights()> read;
};
using FinishedMatrices = std::map<MatrixKey, FinishedMatrix>;

// Gives a rewritten graph.
ImportedModel import_for_saving(const ModelSource& source, const Options& options, ImportSettings settings);

struct Saving {
  std::filesystem::path output;
  FinishedMatrices finished;  // The other matrices follow the options.
  QuantizeProgress progress;
  std::function<void(const Blob& file)> check;  // As in saved::Contents.
};

// Writes a model as a .nyb file, a few megabytes at a time. Errors name the model or the output.
QuantizeResult save_imported(const ModelSource& source, const ImportedModel& model, const Options& options,
                             const Saving& saving);

}  // namespace nybble::runtime
