#include <fmt/format.h>

#include "base/error.h"
#include "commands.h"
#include "image_files.h"
#include "tasks/image_classifier.h"
#include "tasks/text_classifier.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

JsonObject results_json(const std::vector<Classification>& results) {
  JsonObject all = JsonObject::array();
  for (const Classification& result : results) {
    JsonObject& labels = all.emplace_back(JsonObject::array());
    for (const Label& label : result.labels) {
      JsonObject& entry =
          labels.emplace_back(JsonObject{{"label", label.label}, {"score", label.score}, {"index", label.index}});
      if (label.start >= 0) entry.update({{"text", label.text}, {"start", label.start}, {"end", label.end}});
    }
  }
  return {{"results", std::move(all)}};
}

void print_results(const std::vector<Classification>& results, const std::vector<std::string>& names) {
  for (size_t index = 0; index < results.size(); ++index) {
    fmt::print("{}\n", printable(names[index]));
    for (const Label& label : results[index].labels) {
      const std::string entity =
          label.start >= 0 ? fmt::format("  {}-{}  {}", label.start, label.end, printable(label.text)) : "";
      fmt::print("{:9.4f}  {}{}\n", label.score, printable(label.label), entity);
    }
  }
}

void classify_texts(const Request& request, const ClassifyOptions& options) {
  const std::vector<std::string> lines = load_lines(request);
  const ModelSource source = open_source(request);
  const tasks::TextClassifier classifier(source, options, [&] { return compile_model(request, source); });
  WorkBar bar("classified");
  const std::vector<Classification> results = classifier.classify(
      lines, [&](size_t done) { bar.show(static_cast<double>(done) / static_cast<double>(lines.size())); });
  bar.wipe();
  std::vector<size_t> truncated;
  for (size_t index = 0; index < results.size(); ++index) {
    if (results[index].is_truncated) truncated.push_back(index);
  }
  const std::vector<size_t> truncated_lines = report_truncation(truncated, classifier.most_tokens());
  if (!request.json) return print_results(results, lines);
  JsonObject json = results_json(results);
  json["truncated_lines"] = truncated_lines;
  print_json(json);
}

void classify_images(const Request& request, const ClassifyOptions& options) {
  ImageFiles images(request.inputs, "classified");
  const tasks::ImageClassifier classifier(load_model(request).model, options, request.images);
  const std::vector<Classification> results =
      classifier.classify(images.inputs(), images.on_bad_image(), [&](size_t done) { images.show_progress(done); });
  if (request.json) {
    JsonObject json = results_json(results);
    images.add_to(json);
    print_json(json);
  } else {
    print_results(results, images.names());
  }
  images.finish();
}

}  // namespace

void classify(const Request& request) {
  ClassifyOptions options = request.classifying;
  if (!request.labels.empty()) {
    options.labels = labels_from_lines(map_file(request.labels));
    if (options.labels.empty()) fail("{}: it has no labels. Give one on each line.", request.labels);
  }
  request.inputs.empty() ? classify_texts(request, options) : classify_images(request, options);
}

}  // namespace nybble::cli
