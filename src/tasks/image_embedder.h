#pragma once

#include <optional>

#include "nybble/embeddings.h"
#include "tasks/image_encoder.h"

namespace nybble::tasks {

// Turns images into vectors: the model's own, or without one, its first token's state. It never changes, and any
// thread may use it.
class ImageEmbedder {
 public:
  ImageEmbedder(const std::shared_ptr<const runtime::Model>& model, const EmbedOptions& options,
                const ImageOptions& images);

  // [images, dimensions], without those that `on_bad_image` is told of.
  Tensor embed(std::span<const ImageInput> images, const OnBadImage& on_bad_image, Progress progress) const;
  int64_t dimensions() const { return dimensions_; }

 private:
  std::vector<float> vector_of(std::span<const float> states) const;

  ImageEncoder encoder_;
  Pooling pooling_;
  bool normalizes_;
  size_t output_ = 0;
  int64_t dimensions_ = 0;
  bool is_channels_first_ = false;
};

}  // namespace nybble::tasks
