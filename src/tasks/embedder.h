#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tasks/embedding_recipe.h"
#include "tasks/text_encoder.h"
#include "text/tokenizer.h"

namespace nybble::tasks {

// Turns texts into vectors with an encoder. It never changes, and any thread may use it.
class Embedder {
 public:
  // `load_model` is called once the tokenizer and the recipe have been read.
  Embedder(const ModelSource& source, const EmbedOptions& options, ModelLoader load_model);

  // A vector never depends on the other texts.
  Embeddings embed(std::span<const std::string> texts, Progress progress) const;

  // The same in two steps. `vectors` is [texts, dimensions].
  text::EncodedText encode(std::string_view text) const;
  void embed(BatchSessions& sessions, std::span<const text::EncodedText> texts, std::span<float> vectors,
             Progress progress) const;

  const TaskGraph& graph() const { return encoder_.graph(); }
  int64_t dimensions() const { return dimensions_; }
  int64_t most_tokens() const { return encoder_.most_tokens(); }
  // The model did not say how to pool, so the mean is taken.
  bool assumes_pooling() const { return assumes_pooling_; }

 private:
  void read_output();
  std::vector<text::TokenId> tokens_of(std::string_view text) const;
  std::vector<float> vector_of(std::span<const float> states) const;

  EmbeddingRecipe recipe_;
  text::Tokenizer tokenizer_;
  TextEncoder encoder_;
  bool assumes_pooling_;
  int64_t unpooled_tokens_ = 0;
  size_t output_ = 0;
  int64_t width_ = 0;
  int64_t dimensions_ = 0;
};

}  // namespace nybble::tasks
