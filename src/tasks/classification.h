#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/model_source.h"
#include "nybble/labels.h"
#include "nybble/tensor.h"

namespace nybble {

// How a classifier's outputs become scores.
enum class Scoring : uint8_t { softmax, sigmoid, raw };

std::string_view name_of(Scoring scoring);

// What a model's config.json or GGUF metadata says of its classes.
struct ClassifierConfig {
  static ClassifierConfig load(const ModelSource& source);

  std::vector<std::string> labels;  // Its id2label, in order; empty if it has none.
  std::optional<Scoring> scoring;   // From its problem_type.

  // As transformers' pipelines choose.
  Scoring scoring_for(int64_t classes) const;
  // The given names, or else its own, or else "class 0" and so on. Throws if the given ones are too few or too many.
  std::vector<std::string> names_for(int64_t classes, const std::vector<std::string>& given) const;
};

// One label on each line.
std::vector<std::string> labels_from_lines(const Blob& file);

// Whether `output` could be one score for each class, for each item of a batch.
bool looks_like_scores(const Tensor& output);

// Whether a model ends with a softmax of its own, to judge by one item's scores.
bool are_probabilities(std::span<const float> scores);

struct Prediction {
  int64_t index = 0;
  double probability = 0;
};

// The `count` likeliest classes of one item; none if a score would be NaN.
std::vector<Prediction> top_predictions(std::span<const float> outputs, Scoring scoring, size_t count);
// The same with their names. A `count` of 0 is all.
Classification best_labels(std::span<const float> outputs, Scoring scoring, const std::vector<std::string>& names,
                           int64_t count);

// For a model that chooses among any labels: each in its sentence.
std::vector<std::string> hypotheses_for(const ClassifyOptions& options, std::string_view usual);

}  // namespace nybble
