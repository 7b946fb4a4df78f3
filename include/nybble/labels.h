#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace nybble {

/// How a token classifier's labels become entities: by each word's first token, or token by token.
enum class Aggregation : uint8_t { first, simple };

/// Later releases add fields at the end.
struct ClassifyOptions {
  /// How many labels each result has; 0 for all. By default, all for a text and 5 for an image.
  std::optional<int64_t> top = {};
  /// In the place of the model's own names. CLIP, SigLIP and models that tell entailment choose among any.
  std::vector<std::string> labels = {};
  /// The sentence that those three put a label in, with {} for it.
  std::string hypothesis = {};
  Aggregation aggregation = Aggregation::first;

  bool operator==(const ClassifyOptions&) const = default;
};

struct Label {
  std::string label;
  /// A probability, unless the model is a regression.
  float score = 0;
  /// Among the model's classes, or the given labels.
  int64_t index = 0;
  /// Only of an entity: its text, and where that starts and ends, in Unicode characters. Otherwise both are -1.
  std::string text = {};
  int64_t start = -1;
  int64_t end = -1;
};

struct Classification {
  /// The best first, or entities in their order.
  std::vector<Label> labels = {};
  /// The text was cut to fit the model. That never happens in a search for entities.
  bool is_truncated = false;
};

/// Is told of an image that cannot be read, which is then left out of the results. Without one, such an image throws.
using OnBadImage = std::function<void(size_t index, const std::string& error)>;

}  // namespace nybble
