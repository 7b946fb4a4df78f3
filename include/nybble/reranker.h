#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/embeddings.h"
#include "nybble/export.h"
#include "nybble/model.h"

namespace nybble {

namespace tasks {
class Reranker;
}

/// A cross-encoder with its tokenizer. It never changes; copies share it, and are safe to use from any thread. Every
/// function reports failure by throwing an Error.
class NYBBLE_API Reranker {
 public:
  /// `model` is as for Model::load. Options::context lowers the model's own limit on a pair's tokens.
  static Reranker load(const std::string& model, const Options& options = {});

  /// Shares the weights of a model that is loaded already, perhaps from memory.
  explicit Reranker(const Model& model);

  /// One score for each document, which does not depend on the others.
  Ranking rerank(std::string_view query, const std::vector<std::string>& documents) const;

  /// A longer pair is truncated, the longer text first. Special tokens count.
  int64_t max_tokens() const;

 private:
  explicit Reranker(std::shared_ptr<const tasks::Reranker> reranker) : reranker_(std::move(reranker)) {}

  std::shared_ptr<const tasks::Reranker> reranker_;
};

}  // namespace nybble
