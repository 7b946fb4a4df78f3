#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "nybble/embeddings.h"
#include "nybble/export.h"
#include "nybble/image.h"
#include "nybble/labels.h"
#include "nybble/model.h"

namespace nybble {

namespace tasks {
class Embedder;
class ImageEmbedder;
}  // namespace tasks

/// A text encoder with its tokenizer and its pooling, which is the mean if the model names none. It never changes;
/// copies share it, and are safe to use from any thread. Every function reports failure by throwing an Error.
class NYBBLE_API Embedder {
 public:
  /// `model` is as for Model::load. Options::context lowers the model's own limit on a text's tokens.
  static Embedder load(const std::string& model, const Options& options = {}, const EmbedOptions& embed_options = {});

  /// Shares the weights of a model that is loaded already, perhaps from memory.
  explicit Embedder(const Model& model, const EmbedOptions& embed_options = {});

  /// One vector for each text, which does not depend on the others.
  Embeddings embed(const std::vector<std::string>& texts) const;

  int64_t dimensions() const;
  /// A longer text is truncated. Special tokens count.
  int64_t max_tokens() const;

 private:
  explicit Embedder(std::shared_ptr<const tasks::Embedder> embedder) : embedder_(std::move(embedder)) {}

  std::shared_ptr<const tasks::Embedder> embedder_;
};

/// The same for images, which it decodes in parallel. A vector is the model's own, such as CLIP's, or else its first
/// token's state, unless a pooling is given.
class NYBBLE_API ImageEmbedder {
 public:
  static ImageEmbedder load(const std::string& model, const Options& options = {},
                            const EmbedOptions& embed_options = {}, const ImageOptions& image_options = {});
  explicit ImageEmbedder(const Model& model, const EmbedOptions& embed_options = {},
                         const ImageOptions& image_options = {});

  /// float32 [images, dimensions]
  Tensor embed(const std::vector<ImageInput>& images, const OnBadImage& on_bad_image = {}) const;
  int64_t dimensions() const;

 private:
  std::shared_ptr<const tasks::ImageEmbedder> embedder_;
};

}  // namespace nybble
