#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "formats/model_source.h"
#include "tasks/pooling.h"

namespace nybble::tasks {

// What happens to a text before and after an encoder, as its sentence-transformers files or its GGUF keys say.
struct EmbeddingRecipe {
  static constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

  std::string prompt;  // Goes in front of every text.
  bool lowers_case = false;
  int64_t most_tokens = kNoLimit;      // The special ones included.
  std::optional<bool> truncates_left;  // Otherwise the tokenizer says.
  std::vector<Pooling> poolings;       // Their vectors are joined. Empty if the model does not say.
  bool pools_prompt = true;
  std::vector<VectorStage> stages;
  int64_t most_dimensions = kNoLimit;
  bool normalizes_last = false;  // After the vector is cut to that size.

  // A module or a setting that is not supported is refused by name.
  static EmbeddingRecipe load(const ModelSource& source, const EmbedOptions& options);
  // Only how a text reaches the encoder.
  static EmbeddingRecipe limits_of(const ModelSource& source);
};

}  // namespace nybble::tasks
