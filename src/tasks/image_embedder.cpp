#include "tasks/image_embedder.h"

#include <algorithm>

#include "base/error.h"
#include "tasks/pooling.h"

namespace nybble::tasks {
namespace {

TaskGraph feature_graph(const std::shared_ptr<const runtime::Model>& model) {
  const bool has_head = model->source().kind == ModelSource::Kind::hugging_face &&
                        model->inputs().front().name == "pixel_values" && model->outputs().front().name == "logits";
  return {model, has_head ? std::optional(model->backbone()) : std::nullopt};
}

}  // namespace

ImageEmbedder::ImageEmbedder(const std::shared_ptr<const runtime::Model>& model, const EmbedOptions& options,
                             const ImageOptions& images)
    : encoder_(feature_graph(model), images),
      pooling_(options.pooling.value_or(Pooling::cls)),
      normalizes_(options.normalize.value_or(false)) {
  const TaskGraph& graph = encoder_.graph();
  if (options.prompt_name) fail("{}: an image takes no prompt. Leave out --prompt-name.", graph.name());
  const std::optional<size_t> states = graph.find_output({"last_hidden_state"}, 3, 4);
  const bool has_feature_map = states && graph.outputs()[*states].shape.size() == 4;
  std::optional<size_t> output = pooling_ == Pooling::cls ? graph.find_output({"image_embeds"}, 2, 2) : std::nullopt;
  // A ViT's pooler is seldom trained, but a convolutional network has no first token.
  if (!output && has_feature_map && pooling_ == Pooling::cls) output = graph.find_output({"pooler_output"}, 2, 4);
  if (!output) output = states;
  if (!output && graph.outputs().size() == 1 && graph.outputs().front().name != "logits")
    output = graph.find_output({graph.outputs().front().name}, 2, 4);
  if (!output)
    fail("{}: it has no output with an image's features, only {}. Name a model without a task's head.", graph.name(),
         graph.list_outputs());
  output_ = *output;
  const Shape& shape = graph.outputs()[output_].shape;
  is_channels_first_ = shape.size() == 4;
  dimensions_ = is_channels_first_ ? shape[1] : shape.back();
  if (is_channels_first_ && pooling_ == Pooling::cls) pooling_ = Pooling::mean;
}

std::vector<float> ImageEmbedder::vector_of(std::span<const float> states) const {
  std::vector<float> by_place(is_channels_first_ ? states.size() : 0);
  const size_t places = states.size() / dimensions_;
  for (size_t index = 0; index < by_place.size(); ++index)
    by_place[index % places * dimensions_ + index / places] = states[index];
  std::vector<float> vector;
  pool(pooling_, is_channels_first_ ? by_place : states, dimensions_, 0, vector);
  if (normalizes_) tasks::apply(Normalize(), vector);
  return vector;
}

Tensor ImageEmbedder::embed(std::span<const ImageInput> images, const OnBadImage& on_bad_image,
                            Progress progress) const {
  std::vector<float> vectors;
  const auto take = [&](size_t index, std::span<const float> states) {
    std::ranges::copy(vector_of(states), std::back_inserter(vectors));
    progress(index + 1);
  };
  encoder_.run(images, output_, take, on_bad_image);
  return Tensor::from(vectors, {std::ssize(vectors) / dimensions_, dimensions_});
}

}  // namespace nybble::tasks
