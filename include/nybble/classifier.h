#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nybble/export.h"
#include "nybble/image.h"
#include "nybble/labels.h"
#include "nybble/model.h"

namespace nybble {

namespace tasks {
class ImageClassifier;
class TextClassifier;
}  // namespace tasks

/// Labels texts, or finds entities in them, as the model was made to. It never changes; copies share it, and are safe
/// to use from any thread. Every function reports failure by throwing an Error.
class NYBBLE_API TextClassifier {
 public:
  /// `model` is as for Model::load.
  static TextClassifier load(const std::string& model, const Options& options = {},
                             const ClassifyOptions& classify_options = {});
  /// Shares the weights of a model that is loaded already.
  explicit TextClassifier(const Model& model, const ClassifyOptions& classify_options = {});

  /// One result for each text, which does not depend on the others.
  std::vector<Classification> classify(const std::vector<std::string>& texts) const;
  /// A longer text is truncated, unless entities are sought.
  int64_t max_tokens() const;

 private:
  std::shared_ptr<const tasks::TextClassifier> classifier_;
};

/// The same for images, which it decodes in parallel.
class NYBBLE_API ImageClassifier {
 public:
  static ImageClassifier load(const std::string& model, const Options& options = {},
                              const ClassifyOptions& classify_options = {}, const ImageOptions& image_options = {});
  explicit ImageClassifier(const Model& model, const ClassifyOptions& classify_options = {},
                           const ImageOptions& image_options = {});

  std::vector<Classification> classify(const std::vector<ImageInput>& images,
                                       const OnBadImage& on_bad_image = {}) const;

 private:
  std::shared_ptr<const tasks::ImageClassifier> classifier_;
};

}  // namespace nybble
