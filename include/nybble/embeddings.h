#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nybble/tensor.h"

namespace nybble {

/// How the vectors of a text's tokens become one, as in sentence-transformers.
enum class Pooling : uint8_t { cls, max, mean, mean_sqrt_len, weighted_mean, last_token };

/// What is left out comes from the model. Later releases add fields at the end.
struct EmbedOptions {
  std::optional<Pooling> pooling = {};
  /// Scales each vector to length 1.
  std::optional<bool> normalize = {};
  /// Which of the model's prompts goes in front of each text, such as "query".
  std::optional<std::string> prompt_name = {};

  bool operator==(const EmbedOptions&) const = default;
};

struct Embeddings {
  /// float32 [texts, dimensions]
  Tensor vectors;
  /// The indices, in order, of the texts that were cut to fit the model.
  std::vector<size_t> truncated;
};

struct Ranking {
  /// The model's raw logits, in the documents' order. Higher is more relevant.
  std::vector<float> scores;
  /// The indices, in order, of the documents that were cut to fit the model, or beside which the query was.
  std::vector<size_t> truncated = {};
};

}  // namespace nybble
