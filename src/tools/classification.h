#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/file_opener.h"
#include "nybble/tensor.h"

namespace nybble {

// The id2label of a model's config.json, in order; empty if it has none.
std::vector<std::string> labels_from_config(const FileOpener& open_config);

// One label on each line.
std::vector<std::string> labels_from_lines(const Blob& file);

// Whether `output` could be one score for each class, for each item of a batch.
bool looks_like_scores(const Tensor& output);

struct Prediction {
  int64_t index = 0;
  double probability = 0;
};

// The `count` likeliest classes of one item. Scores that are not probabilities already go through a softmax.
std::vector<Prediction> top_predictions(std::span<const float> scores, size_t count);

}  // namespace nybble
