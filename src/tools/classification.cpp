#include "tools/classification.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "base/error.h"
#include "formats/json.h"
#include "formats/text.h"

namespace nybble {

std::vector<std::string> labels_from_config(const FileOpener& open_config) {
  const std::optional<Blob> file = open_config("config.json");
  if (!file) return {};
  const Json config = Json::parse(*file);
  const std::optional<Json> names = config.is_object() ? config.find("id2label") : std::nullopt;
  if (!names) return {};
  std::vector<std::string> labels(names->members().size());
  for (size_t index = 0; index < labels.size(); ++index)
    labels[index] = names->get_or<std::string>(std::to_string(index), "");
  return labels;
}

std::vector<std::string> labels_from_lines(const Blob& file) {
  std::vector<std::string> labels;
  const std::string text = in_context(file.name, [&] { return as_utf8(file.text()); });
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    labels.emplace_back(trimmed(line));
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

bool looks_like_scores(const Tensor& output) {
  const Shape& shape = output.shape();
  if (!is_float(output.dtype()) || shape.empty() || output.size() == 0) return false;
  const size_t class_axis = shape.size() == 1 ? 0 : 1;
  return shape[class_axis] > 1 && std::all_of(shape.begin() + static_cast<ptrdiff_t>(class_axis) + 1, shape.end(),
                                              [](int64_t size) { return size == 1; });
}

std::vector<Prediction> top_predictions(std::span<const float> scores, size_t count) {
  const auto [lowest, highest] = std::ranges::minmax(scores);
  const bool are_probabilities = lowest >= 0 && std::abs(std::accumulate(scores.begin(), scores.end(), 0.0) - 1) < 1e-3;
  std::vector<Prediction> predictions;
  double total = 0;
  for (const double score : scores) {
    predictions.push_back({std::ssize(predictions), are_probabilities ? score : std::exp(score - highest)});
    total += predictions.back().probability;
  }
  if (!std::isfinite(total)) return {};
  std::ranges::stable_sort(predictions, std::greater(),
                           [&](const Prediction& prediction) { return scores[prediction.index]; });
  predictions.resize(std::min(count, predictions.size()));
  for (Prediction& prediction : predictions) prediction.probability /= total;
  return predictions;
}

}  // namespace nybble
