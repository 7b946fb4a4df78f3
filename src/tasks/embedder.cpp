#include "tasks/embedder.h"

#include <algorithm>

#include "base/error.h"
#include "formats/companion_files.h"

namespace nybble::tasks {
namespace {

// SigLIP's.
std::optional<text::TokenId> padding_of(const ModelSource& source, const text::Tokenizer& tokenizer) {
  if (source.kind != ModelSource::Kind::hugging_face) return std::nullopt;
  const std::optional<Json> model = find_json(source.open_config, "config.json");
  if (!model || model->get_or<std::string>("model_type", "") != "siglip") return std::nullopt;
  const std::optional<Json> config = find_json(source.open_config, "tokenizer_config.json");
  std::optional<Json> token = config ? config->find("pad_token") : std::nullopt;
  if (token && token->is_object()) token = token->at("content");
  return tokenizer.find(token ? token->as<std::string>() : "</s>");
}

}  // namespace

Embedder::Embedder(const ModelSource& source, const EmbedOptions& options, ModelLoader load_model)
    : recipe_(EmbeddingRecipe::load(source, options)),
      tokenizer_(text::Tokenizer::load(source, recipe_.lowers_case)),
      encoder_(load_model(), recipe_.most_tokens, padding_of(source, tokenizer_)),
      assumes_pooling_(recipe_.poolings.empty()) {
  if (assumes_pooling_) recipe_.poolings = {Pooling::mean};
  if (!recipe_.pools_prompt && !recipe_.prompt.empty())
    unpooled_tokens_ = std::ssize(tokenizer_.prefix()) + std::ssize(tokens_of(""));
  in_context(source.name, [&] {
    encode("");  // It refuses a limit that leaves no room.
    read_output();
  });
}

void Embedder::read_output() {
  const TaskGraph& graph = encoder_.graph();
  // CLIP's own vector counts as the state of its one token.
  const bool takes_own = assumes_pooling_ || recipe_.poolings == std::vector{Pooling::cls};
  std::optional<size_t> output = takes_own ? graph.find_output({"text_embeds"}, 2, 2) : std::nullopt;
  if (output) assumes_pooling_ = false;
  if (!output) output = graph.find_output({"last_hidden_state", "token_embeddings"}, 3, 3);
  if (!output) {
    fail(
        "it has no output 'last_hidden_state' of shape [batch, length, width], only {}. Name an encoder without a "
        "task's head.",
        graph.list_outputs());
  }
  output_ = *output;
  width_ = graph.outputs()[output_].shape.back();

  dimensions_ = width_ * std::ssize(recipe_.poolings);
  for (const VectorStage& stage : recipe_.stages) {
    const auto* dense = std::get_if<Dense>(&stage);
    if (dense == nullptr) continue;
    if (dense->inputs != dimensions_)
      fail("a Dense module takes {} values, but is given {}. Check the pooling.", dense->inputs, dimensions_);
    dimensions_ = std::ssize(dense->bias);
  }
  dimensions_ = std::min(dimensions_, recipe_.most_dimensions);
}

std::vector<text::TokenId> Embedder::tokens_of(std::string_view text) const {
  return tokenizer_.encode(recipe_.prompt + std::string(text), {.add_special = false});
}

text::EncodedText Embedder::encode(std::string_view text) const {
  return wrap_tokens(tokenizer_, tokens_of(text), most_tokens(),
                     recipe_.truncates_left.value_or(tokenizer_.truncates_left()));
}

std::vector<float> Embedder::vector_of(std::span<const float> states) const {
  if (states.empty()) return std::vector<float>(dimensions_);
  std::vector<float> vector;
  for (const Pooling pooling : recipe_.poolings) pool(pooling, states, width_, unpooled_tokens_, vector);
  for (const VectorStage& stage : recipe_.stages) tasks::apply(stage, vector);
  vector.resize(dimensions_);
  if (recipe_.normalizes_last) tasks::apply(Normalize(), vector);
  require_finite(vector, encoder_.graph().name());
  return vector;
}

void Embedder::embed(BatchSessions& sessions, std::span<const text::EncodedText> texts, std::span<float> vectors,
                     Progress progress) const {
  size_t done = 0;
  encoder_.run(sessions, texts, output_, [&](size_t index, std::span<const float> states) {
    std::ranges::copy(vector_of(states.first(std::min<size_t>(states.size(), texts[index].tokens.size() * width_))),
                      &vectors[index * dimensions_]);
    progress(++done);
  });
}

Embeddings Embedder::embed(std::span<const std::string> texts, Progress progress) const {
  Embeddings result = {Tensor::zeros(DType::float32, {std::ssize(texts), dimensions_})};
  BatchSessions sessions(encoder_.graph());
  for (size_t first = 0; first < texts.size(); first += kEncodedTogether) {
    std::vector<text::EncodedText> encoded;
    for (size_t index = first; index < std::min(first + kEncodedTogether, texts.size()); ++index) {
      if (encoded.emplace_back(encode(texts[index])).is_truncated) result.truncated.push_back(index);
    }
    embed(sessions, encoded, result.vectors.mutable_values<float>().subspan(first * dimensions_),
          [&](size_t done) { progress(first + done); });
  }
  return result;
}

}  // namespace nybble::tasks
