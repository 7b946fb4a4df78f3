#pragma once

#include "tasks/classification.h"
#include "tasks/image_encoder.h"
#include "tasks/pooling.h"

namespace nybble::tasks {

// Labels images: by a classifier's head, or with CLIP and SigLIP by how near each given label's vector is. It never
// changes, and any thread may use it.
class ImageClassifier {
 public:
  ImageClassifier(const std::shared_ptr<const runtime::Model>& model, const ClassifyOptions& options,
                  const ImageOptions& images);

  // Without those that `on_bad_image` is told of.
  std::vector<Classification> classify(std::span<const ImageInput> images, const OnBadImage& on_bad_image,
                                       Progress progress) const;

 private:
  void use_head(const ClassifyOptions& options);
  void use_text_tower(const ClassifyOptions& options);
  Classification labels_of(std::span<const float> output) const;

  ImageEncoder encoder_;
  int64_t top_;
  size_t output_ = 0;
  std::vector<std::string> names_;
  Scoring scoring_ = Scoring::softmax;
  bool may_end_in_softmax_ = false;
  std::optional<VectorStage> comparison_;  // From an image's unit vector to each label's logit.
};

}  // namespace nybble::tasks
