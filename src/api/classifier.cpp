#include "nybble/classifier.h"

#include "tasks/image_classifier.h"
#include "tasks/text_classifier.h"

namespace nybble {

TextClassifier TextClassifier::load(const std::string& model, const Options& options,
                                    const ClassifyOptions& classify_options) {
  return TextClassifier(Model::load(model, options), classify_options);
}

TextClassifier::TextClassifier(const Model& model, const ClassifyOptions& classify_options)
    : classifier_(std::make_shared<const tasks::TextClassifier>(model.model_->source(), classify_options,
                                                                [&] { return model.model_; })) {}

std::vector<Classification> TextClassifier::classify(const std::vector<std::string>& texts) const {
  return classifier_->classify(texts, [](size_t /*done*/) {});
}

int64_t TextClassifier::max_tokens() const { return classifier_->most_tokens(); }

ImageClassifier ImageClassifier::load(const std::string& model, const Options& options,
                                      const ClassifyOptions& classify_options, const ImageOptions& image_options) {
  return ImageClassifier(Model::load(model, options), classify_options, image_options);
}

ImageClassifier::ImageClassifier(const Model& model, const ClassifyOptions& classify_options,
                                 const ImageOptions& image_options)
    : classifier_(std::make_shared<const tasks::ImageClassifier>(model.model_, classify_options, image_options)) {}

std::vector<Classification> ImageClassifier::classify(const std::vector<ImageInput>& images,
                                                      const OnBadImage& on_bad_image) const {
  return classifier_->classify(images, on_bad_image, [](size_t /*done*/) {});
}

}  // namespace nybble
