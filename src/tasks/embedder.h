#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "runtime/session.h"
#include "tasks/embedding_recipe.h"
#include "text/tokenizer.h"

namespace nybble::tasks {

// Turns texts into vectors with an encoder. It never changes, and any thread may use it.
class Embedder {
 public:
  using ModelLoader = FunctionRef<std::shared_ptr<const runtime::Model>()>;
  using Progress = FunctionRef<void(size_t texts_done)>;

  // `load_model` is called once the tokenizer and the recipe have been read.
  Embedder(const ModelSource& source, const EmbedOptions& options, ModelLoader load_model);

  // Only texts of one length share a batch, so nothing is padded, and none do if the model would mix them. So a vector
  // never depends on the other texts.
  Embeddings embed(std::span<const std::string> texts, Progress progress) const;

  int64_t dimensions() const { return dimensions_; }
  int64_t most_tokens() const { return recipe_.most_tokens; }
  // The model did not say how to pool, so the mean is taken.
  bool assumes_pooling() const { return assumes_pooling_; }

 private:
  struct Item {
    size_t index;
    std::vector<text::TokenId> tokens;
  };

  void read_inputs();
  void read_output();
  std::vector<text::TokenId> encode(std::string_view text) const;
  Item item_for(std::span<const std::string> texts, size_t index, std::vector<size_t>& truncated) const;
  std::vector<NamedTensor> inputs_for(std::span<const Item> batch) const;
  int64_t most_rows(int64_t length) const;
  bool fits_memory_limit(int64_t rows, int64_t length) const;
  void embed_batch(runtime::Session& session, std::span<const Item> batch, std::span<float> vectors) const;

  EmbeddingRecipe recipe_;
  text::Tokenizer tokenizer_;
  std::shared_ptr<const runtime::Model> model_;
  bool assumes_pooling_;
  bool mixes_rows_;
  int64_t unpooled_tokens_ = 0;
  Shape input_shape_;  // [batch, length], with -1 where an export has not fixed it.
  size_t output_ = 0;
  int64_t width_ = 0;
  int64_t dimensions_ = 0;
};

}  // namespace nybble::tasks
