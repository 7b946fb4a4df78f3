#include "tasks/embedder.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "runtime/input_shapes.h"

namespace nybble::tasks {

Embedder::Embedder(const ModelSource& source, const EmbedOptions& options, ModelLoader load_model)
    : recipe_(EmbeddingRecipe::load(source, options)),
      tokenizer_(text::Tokenizer::load(source, recipe_.lowers_case)),
      encoder_(load_model(), recipe_.most_tokens),
      assumes_pooling_(recipe_.poolings.empty()) {
  if (assumes_pooling_) recipe_.poolings = {Pooling::mean};
  if (!recipe_.pools_prompt && !recipe_.prompt.empty())
    unpooled_tokens_ = std::ssize(tokenizer_.prefix()) + std::ssize(tokens_of(""));
  in_context(source.name, [&] {
    if (most_tokens() <= std::ssize(tokenizer_.prefix()) + std::ssize(tokenizer_.suffix()))
      fail("a limit of {} tokens leaves no room for a text. Raise --context, or the model's limit.", most_tokens());
    read_output();
  });
}

void Embedder::read_output() {
  const std::vector<TensorInfo>& outputs = encoder_.model()->outputs();
  const auto states = std::ranges::find_if(outputs, [](const TensorInfo& output) {
    return (output.name == "last_hidden_state" || output.name == "token_embeddings") && output.shape.size() == 3 &&
           output.shape[2] > 0;
  });
  if (states == outputs.end()) {
    fail(
        "it has no output 'last_hidden_state' of shape [batch, length, width], only {}. Name an encoder without a "
        "task's head.",
        runtime::list_ports(encoder_.model()->program().plan.outputs));
  }
  output_ = states - outputs.begin();
  width_ = states->shape[2];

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
  const std::span<const text::TokenId> prefix = tokenizer_.prefix();
  const std::span<const text::TokenId> suffix = tokenizer_.suffix();
  const std::vector<text::TokenId> body = tokens_of(text);
  const int64_t kept = std::min<int64_t>(std::ssize(body), most_tokens() - std::ssize(prefix) - std::ssize(suffix));
  text::EncodedText encoded = {.tokens = {prefix.begin(), prefix.end()}, .is_truncated = kept < std::ssize(body)};
  const auto first = recipe_.truncates_left.value_or(tokenizer_.truncates_left()) ? body.end() - kept : body.begin();
  encoded.tokens.insert(encoded.tokens.end(), first, first + kept);
  encoded.tokens.insert(encoded.tokens.end(), suffix.begin(), suffix.end());
  return encoded;
}

std::vector<float> Embedder::vector_of(std::span<const float> states) const {
  if (states.empty()) return std::vector<float>(dimensions_);
  std::vector<float> vector;
  for (const Pooling pooling : recipe_.poolings) pool(pooling, states, width_, unpooled_tokens_, vector);
  for (const VectorStage& stage : recipe_.stages) tasks::apply(stage, vector);
  vector.resize(dimensions_);
  if (recipe_.normalizes_last) tasks::apply(Normalize(), vector);
  if (!std::ranges::all_of(vector, [](float value) { return std::isfinite(value); })) {
    fail("{}: its output is NaN or infinite. Its weights may be damaged: download them again.",
         encoder_.model()->source().name);
  }
  return vector;
}

void Embedder::embed(runtime::Session& session, std::span<const text::EncodedText> texts, std::span<float> vectors,
                     Progress progress) const {
  size_t done = 0;
  encoder_.run(session, texts, output_, [&](size_t index, std::span<const float> states) {
    std::ranges::copy(vector_of(states.first(texts[index].tokens.size() * width_)), &vectors[index * dimensions_]);
    progress(++done);
  });
}

Embeddings Embedder::embed(std::span<const std::string> texts, Progress progress) const {
  Embeddings result = {Tensor::zeros(DType::float32, {std::ssize(texts), dimensions_})};
  runtime::Session session(encoder_.model());
  for (size_t first = 0; first < texts.size(); first += kEncodedTogether) {
    std::vector<text::EncodedText> encoded;
    for (size_t index = first; index < std::min(first + kEncodedTogether, texts.size()); ++index) {
      if (encoded.emplace_back(encode(texts[index])).is_truncated) result.truncated.push_back(index);
    }
    embed(session, encoded, result.vectors.mutable_values<float>().subspan(first * dimensions_),
          [&](size_t done) { progress(first + done); });
  }
  return result;
}

}  // namespace nybble::tasks
