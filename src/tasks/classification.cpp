#include "tasks/classification.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "base/error.h"
#include "formats/gguf.h"
#include "formats/json.h"
#include "formats/text.h"
#include "tasks/text_lines.h"

namespace nybble {

std::string_view name_of(Scoring scoring) {
  constexpr std::string_view kNames[] = {"softmax", "sigmoid", "raw"};
  return kNames[static_cast<size_t>(scoring)];
}

ClassifierConfig ClassifierConfig::load(const ModelSource& source) {
  if (source.kind == ModelSource::Kind::gguf) {
    const Gguf gguf = Gguf::parse(source.description());
    const std::string key = gguf.get<std::string>("general.architecture") + ".classifier.output_labels";
    const auto names = gguf.get_or<std::vector<std::string_view>>(key, {});
    return {.labels = std::vector<std::string>(names.begin(), names.end())};
  }
  const std::optional<Blob> file = source.open_config("config.json");
  if (!file) return {};
  const Json config = Json::parse(*file);
  if (!config.is_object()) return {};
  ClassifierConfig result;
  if (const std::optional<Json> names = config.find("id2label")) {
    result.labels.resize(names->members().size());
    for (size_t index = 0; index < result.labels.size(); ++index)
      result.labels[index] = names->get_or<std::string>(std::to_string(index), "");
  }
  if (result.labels.empty()) result.labels = config.get_or<std::vector<std::string>>("label_names", {});  // timm's
  if (const std::optional<Json> type = config.find("problem_type")) {
    // In the order of Scoring.
    constexpr std::string_view kTypes[] = {"single_label_classification", "multi_label_classification", "regression"};
    const auto* const known = std::ranges::find(kTypes, type->as<std::string>());
    if (known == std::end(kTypes))
      type->refuse("single_label_classification, multi_label_classification or regression");
    result.scoring = static_cast<Scoring>(known - kTypes);
  }
  return result;
}

Scoring ClassifierConfig::scoring_for(int64_t classes) const {
  return classes == 1 && scoring != Scoring::raw ? Scoring::sigmoid : scoring.value_or(Scoring::softmax);
}

std::vector<std::string> ClassifierConfig::names_for(int64_t classes, const std::vector<std::string>& given) const {
  if (!given.empty() && std::ssize(given) != classes)
    fail("there are {} labels, but it has {} classes. Give one for each, in their order.", given.size(), classes);
  std::vector<std::string> names = given.empty() && std::ssize(labels) == classes ? labels : given;
  names.resize(classes);
  for (int64_t index = 0; index < classes; ++index) {
    if (names[index].empty()) names[index] = fmt::format("class {}", index);
  }
  return names;
}

Classification best_labels(std::span<const float> outputs, Scoring scoring, const std::vector<std::string>& names,
                           int64_t count) {
  if (count < 0) fail("top is {}, but must be a number from 0 up. Correct it.", count);
  Classification result;
  for (const auto& [index, probability] : top_predictions(outputs, scoring, count == 0 ? outputs.size() : count))
    result.labels.push_back({names[index], static_cast<float>(probability), index});
  return result;
}

std::vector<std::string> hypotheses_for(const ClassifyOptions& options, std::string_view usual) {
  const std::string_view pattern = options.hypothesis.empty() ? usual : options.hypothesis;
  const size_t slot = pattern.find("{}");
  if (slot == std::string_view::npos) fail("the hypothesis has no {{}} for the label. Add one.");
  std::vector<std::string> sentences;
  sentences.reserve(options.labels.size());
  for (const std::string& label : options.labels) sentences.push_back(std::string(pattern).replace(slot, 2, label));
  return sentences;
}

std::vector<std::string> labels_from_lines(const Blob& file) {
  std::vector<std::string> labels;
  for (const std::string& line : read_lines(file)) labels.emplace_back(trimmed(line));
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

bool looks_like_scores(const Tensor& output) {
  const Shape& shape = output.shape();
  if (!is_float(output.dtype()) || shape.empty() || output.size() == 0) return false;
  const ptrdiff_t class_axis = shape.size() == 1 ? 0 : 1;
  return std::all_of(shape.begin() + class_axis + 1, shape.end(), [](int64_t size) { return size == 1; });
}

bool are_probabilities(std::span<const float> scores) {
  return std::ranges::min(scores) >= 0 && std::abs(std::accumulate(scores.begin(), scores.end(), 0.0) - 1) < 1e-3;
}

std::vector<Prediction> top_predictions(std::span<const float> outputs, Scoring scoring, size_t count) {
  const float highest = std::ranges::max(outputs);
  std::vector<Prediction> predictions;
  double total = 0;
  for (const double output : outputs) {
    const double score = scoring == Scoring::softmax   ? std::exp(output - highest)
                         : scoring == Scoring::sigmoid ? 1 / (1 + std::exp(-output))
                                                       : output;
    if (std::isnan(score)) return {};
    predictions.push_back({std::ssize(predictions), score});
    total += score;
  }
  count = std::min(count, predictions.size());
  std::ranges::partial_sort(predictions, predictions.begin() + static_cast<ptrdiff_t>(count), std::less(),
                            [&](const Prediction& one) { return std::pair(-outputs[one.index], one.index); });
  predictions.resize(count);
  predictions.shrink_to_fit();
  if (scoring != Scoring::softmax) return predictions;
  for (Prediction& prediction : predictions) prediction.probability /= total;
  return predictions;
}

}  // namespace nybble
