#pragma once

#include <span>
#include <string>
#include <vector>

#include "tasks/embedding_recipe.h"
#include "tasks/text_encoder.h"
#include "text/tokenizer.h"

namespace nybble::tasks {

// Scores texts against a query with a cross-encoder. It never changes, and any thread may use it.
class Reranker {
 public:
  // `load_model` is called once the tokenizer has been read.
  Reranker(const ModelSource& source, ModelLoader load_model);

  // A score never depends on the other texts.
  Ranking rerank(std::string_view query, std::span<const std::string> documents) const;

  // The same in two steps, with a logit for each pair.
  std::vector<text::EncodedText> encode(std::string_view query, std::span<const std::string> documents) const;
  void score(BatchSessions& sessions, std::span<const text::EncodedText> pairs, std::span<float> logits) const;

  // What sentence-transformers would give: the logit's sigmoid, unless the model's files say to leave it.
  float relevance_of(float logit) const;
  const TaskGraph& graph() const { return encoder_.graph(); }
  int64_t most_tokens() const { return encoder_.most_tokens(); }

 private:
  EmbeddingRecipe recipe_;  // Only how a text reaches the encoder.
  text::Tokenizer tokenizer_;
  bool gives_logits_;
  TextEncoder encoder_;
  size_t output_ = 0;
};

// Their indices. Equals keep their order.
std::vector<size_t> best_first(std::span<const float> scores);

}  // namespace nybble::tasks
