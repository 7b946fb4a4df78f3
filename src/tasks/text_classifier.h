#pragma once

#include "tasks/classification.h"
#include "tasks/embedding_recipe.h"
#include "tasks/text_encoder.h"

namespace nybble::tasks {

// Labels whole texts, or finds entities in them. A model that tells entailment may also choose among given labels. It
// never changes, and any thread may use it.
class TextClassifier {
 public:
  // `load_model` is called once the tokenizer has been read.
  TextClassifier(const ModelSource& source, const ClassifyOptions& options, ModelLoader load_model);

  // A result never depends on the other texts.
  std::vector<Classification> classify(std::span<const std::string> texts, Progress progress) const;

  int64_t most_tokens() const { return encoder_.most_tokens(); }
  bool finds_entities() const { return finds_entities_; }

 private:
  using Texts = std::span<const std::string>;

  std::vector<text::TokenId> tokens_of(std::string_view text) const {
    return tokenizer_.encode(text, {.add_special = false});
  }
  bool truncates_left() const { return recipe_.truncates_left.value_or(tokenizer_.truncates_left()); }
  void label(BatchSessions& sessions, Texts texts, std::span<Classification> results) const;
  void choose_hypothesis(BatchSessions& sessions, Texts texts, std::span<Classification> results) const;
  void find_entities(BatchSessions& sessions, Texts texts, std::span<Classification> results) const;

  ClassifyOptions options_;
  EmbeddingRecipe recipe_;  // Only how a text reaches the encoder.
  text::Tokenizer tokenizer_;
  TextEncoder encoder_;
  size_t output_ = 0;
  bool finds_entities_ = false;
  std::vector<std::string> names_;
  Scoring scoring_ = Scoring::softmax;
  std::vector<std::vector<text::TokenId>> hypotheses_;
  size_t entailment_ = 0;  // That class's index.
};

}  // namespace nybble::tasks
