#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "nybble/export.h"
#include "nybble/options.h"

namespace nybble {

struct QuantizeResult {
  /// As Model::weight_bytes gives it for the saved model.
  int64_t weight_bytes = 0;
  int64_t file_bytes = 0;
  /// The files from beside the source that the saved model holds, such as "tokenizer.json".
  std::vector<std::string> files;
  /// What a user should be told, such as that no layer got the bits that were asked for.
  std::vector<std::string> notices;
  /// From a quick check against the source on made-up inputs, where there can be one: a language model's KL divergence,
  /// or another's error over its outputs' size.
  std::optional<double> kl_divergence = {};
  std::optional<double> output_error = {};
};

/// Is told how much of the work is done, and how much there is. If it throws, nothing is saved.
using QuantizeProgress = std::function<void(int64_t done, int64_t total)>;

/// Saves `model`, which is whatever Model::load takes, as one .nyb file that needs nothing beside it. Loading that
/// gives the same results, bit for bit, as loading `model` with these options. Only `bits`, `group`, `symmetric`,
/// `uniform`, `requantize`, `keep`, `calibrate` and `threads` matter. Whatever was at `output`, even the model itself,
/// stays until the new file is whole.
NYBBLE_API QuantizeResult quantize(const std::string& model, const std::string& output, const Options& options,
                                   const QuantizeProgress& progress = {});

/// Later releases add fields at the end.
struct Calibration {
  /// The most that the saved model's `weight_bytes` may be. With 0, Options::bits decides the formats instead.
  int64_t size = 0;
  /// A text file, a folder of images, or an npz of inputs. Without it, a language model writes its own text, and other
  /// models go by the error of their weights alone.
  std::string data = {};
};

/// Like `quantize`, but it runs the model on data, to choose each layer's format within the size and to round so that
/// the outputs change least. It takes minutes. On one kind of CPU, the same inputs give the same file.
NYBBLE_API QuantizeResult calibrate(const std::string& model, const std::string& output, const Calibration& calibration,
                                    const Options& options = {}, const QuantizeProgress& progress = {});

}  // namespace nybble
