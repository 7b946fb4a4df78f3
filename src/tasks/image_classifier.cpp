#include "tasks/image_classifier.h"

#include <algorithm>

#include "base/elements.h"
#include "base/error.h"
#include "import/import.h"
#include "tasks/embedder.h"

namespace nybble::tasks {
namespace {

constexpr int64_t kUsualImageLabels = 5;

}  // namespace

ImageClassifier::ImageClassifier(const std::shared_ptr<const runtime::Model>& model, const ClassifyOptions& options,
                                 const ImageOptions& images)
    : encoder_({model, std::nullopt}, images), top_(options.top.value_or(kUsualImageLabels)) {
  model->find_graph(kTextGraph) ? use_text_tower(options) : use_head(options);
}

void ImageClassifier::use_head(const ClassifyOptions& options) {
  const TaskGraph& graph = encoder_.graph();
  const ClassifierConfig config = ClassifierConfig::load(graph.model()->source());
  std::optional<size_t> output = graph.find_output({"logits"}, 2, 2);
  may_end_in_softmax_ = !output;
  const bool is_export = graph.model()->source().kind == ModelSource::Kind::onnx;
  if (!output && is_export && graph.outputs().size() == 1)
    output = graph.find_output({graph.outputs().front().name}, 2, 4);
  const Shape shape = output ? graph.outputs()[*output].shape : Shape();
  if (!output || std::count(shape.begin() + 2, shape.end(), 1) != std::ssize(shape) - 2)
    fail("{}: it has no output with a score for each class, only {}. Name a classifier, or use embed.", graph.name(),
         graph.list_outputs());
  output_ = *output;
  names_ = in_context(graph.name(), [&] { return config.names_for(shape[1], options.labels); });
  scoring_ = config.scoring_for(shape[1]);
}

void ImageClassifier::use_text_tower(const ClassifyOptions& options) {
  const std::shared_ptr<const runtime::Model>& model = encoder_.graph().model();
  const std::optional<size_t> output = encoder_.graph().find_output({"image_embeds"}, 2, 2);
  if (!output) fail("{}: it gives no vector for an image. Name a whole CLIP or SigLIP.", model->source().name);
  if (options.labels.empty())
    fail("{}: it has no classes of its own. Give it labels to choose among, as with --labels.", model->source().name);
  output_ = *output;
  names_ = options.labels;
  const Embedder texts(model->source(), {.normalize = true}, [&] { return model; });
  const Tensor vectors = texts.embed(hypotheses_for(options, "This is a photo of {}."), [](size_t /*done*/) {}).vectors;

  // These outputs are the same for any text.
  const TensorInfo& ids = texts.graph().inputs().front();
  const NamedTensor any_text[] = {{ids.name, Tensor::zeros(ids.dtype, {1, std::max<int64_t>(ids.shape[1], 1)})}};
  Dense comparison = {
      .inputs = texts.dimensions(), .weights = to_vector<float>(vectors), .bias = std::vector<float>(names_.size())};
  for (const auto& [name, value] : texts.graph().make_session()->run(any_text)) {
    const float number = value.values<float>().front();
    if (name == "logit_scale") std::ranges::for_each(comparison.weights, [&](float& weight) { weight *= number; });
    if (name != "logit_bias") continue;
    std::ranges::fill(comparison.bias, number);
    scoring_ = Scoring::sigmoid;
  }
  if (comparison.inputs != encoder_.graph().outputs()[output_].shape[1])
    fail("{}: its two towers' vectors differ in size. Download it again.", model->source().name);
  comparison_ = std::move(comparison);
}

Classification ImageClassifier::labels_of(std::span<const float> output) const {
  std::vector<float> logits(output.begin(), output.end());
  if (comparison_) {
    tasks::apply(Normalize(), logits);
    tasks::apply(*comparison_, logits);
  }
  const bool are_final = may_end_in_softmax_ && scoring_ == Scoring::softmax && are_probabilities(logits);
  return best_labels(logits, are_final ? Scoring::raw : scoring_, names_, top_);
}

std::vector<Classification> ImageClassifier::classify(std::span<const ImageInput> images,
                                                      const OnBadImage& on_bad_image, Progress progress) const {
  std::vector<Classification> results;
  const auto take = [&](size_t index, std::span<const float> output) {
    results.push_back(labels_of(output));
    progress(index + 1);
  };
  encoder_.run(images, output_, take, on_bad_image);
  return results;
}

}  // namespace nybble::tasks
