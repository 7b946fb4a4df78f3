#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/error.h"
#include "base/output_guard.h"
#include "base/shape.h"
#include "commands.h"
#include "formats/npz.h"
#include "runtime/session.h"
#include "tasks/classification.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

constexpr size_t kTopCount = 5;

// Of the numbers; NaN is counted apart.
struct Statistics {
  double min = std::numeric_limits<double>::quiet_NaN();
  double max = min;
  double mean = min;
  int64_t nans = 0;

  explicit Statistics(const Tensor& tensor) {
    double sum = 0;
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const double value = load_double(tensor.dtype(), tensor.data(), i);
      if (std::isnan(value)) {
        ++nans;
        continue;
      }
      min = std::fmin(min, value);
      max = std::fmax(max, value);
      sum += value;
    }
    if (nans < tensor.size()) mean = sum / static_cast<double>(tensor.size() - nans);
  }
};

// The top classes of each item of a batch. An item whose scores would be NaN has none.
struct Ranking {
  std::vector<std::string> labels;
  Scoring scoring = Scoring::softmax;
  std::vector<std::vector<Prediction>> items;

  std::string label(int64_t index) const {
    return labels.empty() || labels[index].empty() ? fmt::format("class {}", index) : labels[index];
  }
};

Ranking rank_classes(const Request& request, const runtime::Model& model, const std::vector<NamedTensor>& outputs) {
  const auto logits = std::ranges::find(outputs, "logits", &NamedTensor::name);
  const bool has_logits = logits != outputs.end();
  const Tensor& scores = (has_logits ? *logits : outputs.front()).tensor;
  const bool has_labels_file = !request.labels.empty();
  if (!looks_like_scores(scores) || (outputs.size() > 1 && !has_labels_file && !has_logits)) {
    if (has_labels_file)
      fail("{}: the model's output, {}, is not class scores. Leave out --labels.", request.labels,
           shape_text(scores.shape()));
    return {};
  }
  const int64_t items = scores.shape().size() == 1 ? 1 : scores.shape()[0];
  const int64_t classes = scores.size() / items;
  const ClassifierConfig config = ClassifierConfig::load(model.source());
  Ranking ranking = {has_labels_file ? labels_from_lines(map_file(request.labels)) : config.labels,
                     config.scoring_for(classes)};
  if (std::ssize(ranking.labels) != classes) {
    if (has_labels_file)
      fail("{}: it has {} labels, but the model has {} classes. Give one label on each line.", request.labels,
           ranking.labels.size(), classes);
    const bool is_classifier = config.scoring || (classes > 1 && (items == 1 || has_logits));
    if (!is_classifier) return {};
    ranking.labels.clear();
  }
  const std::vector<float> values = to_vector<float>(scores);
  for (int64_t item = 0; item < items; ++item) {
    const auto row = std::span(values).subspan(item * classes, classes);
    const bool has_own_softmax = ranking.scoring == Scoring::softmax && !has_logits && are_probabilities(row);
    ranking.items.push_back(top_predictions(row, has_own_softmax ? Scoring::raw : ranking.scoring, kTopCount));
  }
  return ranking;
}

void note_nans(const std::vector<NamedTensor>& outputs) {
  for (const auto& [name, tensor] : outputs) {
    if (const int64_t nans = is_float(tensor.dtype()) ? Statistics(tensor).nans : 0; nans > 0)
      print_note(fmt::format("the output '{}' is NaN in {} of its {} values.", printable(name), nans, tensor.size()));
  }
}

void print_text(const std::vector<NamedTensor>& outputs, const Ranking& ranking) {
  std::vector<std::vector<std::string>> rows = {{"output", "type", "shape", "min", "mean", "max"}};
  for (const auto& [name, tensor] : outputs) {
    const Statistics statistics(tensor);
    rows.push_back({name, std::string(name_of(tensor.dtype())), shape_text(tensor.shape()),
                    fmt::format("{:.6g}", statistics.min), fmt::format("{:.6g}", statistics.mean),
                    fmt::format("{:.6g}", statistics.max),
                    statistics.nans != 0 ? fmt::format("{} NaN", statistics.nans) : ""});
  }
  if (ranking.labels.empty()) print_table("lllrrrl", rows);
  for (size_t item = 0; item < ranking.items.size(); ++item) {
    if (item > 0 || ranking.labels.empty()) fmt::print("\n");
    if (ranking.items.size() > 1) fmt::print("item {}\n", item);
    if (ranking.items[item].empty()) fmt::print("{:>8}  every class\n", "NaN");
    for (const auto& [index, score] : ranking.items[item]) {
      const std::string figure =
          ranking.scoring == Scoring::raw ? fmt::format("{:.5g}", score) : fmt::format("{:.2f}%", 100 * score);
      fmt::print("{:>8}  {}\n", figure, printable(ranking.label(index)));
    }
  }
}

JsonObject describe_outputs(const std::vector<NamedTensor>& outputs, const Ranking& ranking) {
  JsonObject result = {{"outputs", JsonObject::array()}};
  for (const auto& [name, tensor] : outputs) {
    const Statistics statistics(tensor);
    result["outputs"].push_back({{"name", name},
                                 {"dtype", name_of(tensor.dtype())},
                                 {"shape", tensor.shape()},
                                 {"min", statistics.min},
                                 {"mean", statistics.mean},
                                 {"max", statistics.max},
                                 {"nans", statistics.nans}});
  }
  if (ranking.items.empty()) return result;
  result.update(
      {{"scoring", name_of(ranking.scoring)}, {"top", JsonObject::array()}, {"nan_items", JsonObject::array()}});
  for (size_t item = 0; item < ranking.items.size(); ++item) {
    if (ranking.items[item].empty()) result["nan_items"].push_back(item);
    for (const Prediction& prediction : ranking.items[item]) {
      result["top"].push_back({{"item", item},
                               {"index", prediction.index},
                               {"label", ranking.label(prediction.index)},
                               {"probability", prediction.probability}});
    }
  }
  return result;
}

}  // namespace

void run(const Request& request) {
  const OutputGuard guard(request.output);
  OutputGuard::check(request.labels);
  const LoadedModel loaded = load_model(request);
  const std::vector<NamedTensor> inputs = load_given_inputs(request, *loaded.model);
  const auto start = std::chrono::steady_clock::now();
  const std::vector<NamedTensor> outputs = runtime::Session(loaded.model).run(inputs);
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;

  note_nans(outputs);
  const bool saves = !request.output.empty();
  if (saves) write_npz(request.output, outputs);
  const Ranking ranking = saves ? Ranking() : rank_classes(request, *loaded.model, outputs);
  if (request.json) {
    JsonObject result = describe_outputs(outputs, ranking);
    result["load_ms"] = loaded.load_ms;
    result["run_ms"] = elapsed.count();
    print_json(result);
  } else if (!saves) {
    print_text(outputs, ranking);
  }
}

}  // namespace nybble::cli
