#include "nybble/embedder.h"

#include "calibrate/loading.h"
#include "hub/model_name.h"
#include "tasks/embedder.h"
#include "tasks/image_embedder.h"

namespace nybble {

Embedder Embedder::load(const std::string& model, const Options& options, const EmbedOptions& embed_options) {
  runtime::check_options(options);
  const ModelSource source = open_model_source(model);
  return Embedder(std::make_shared<const tasks::Embedder>(source, embed_options,
                                                          [&] { return calibration::load_model(source, options); }));
}

Embedder::Embedder(const Model& model, const EmbedOptions& embed_options)
    : embedder_(std::make_shared<const tasks::Embedder>(model.model_->source(), embed_options,
                                                        [&] { return model.model_; })) {}

Embeddings Embedder::embed(const std::vector<std::string>& texts) const {
  return embedder_->embed(texts, [](size_t /*texts_done*/) {});
}

int64_t Embedder::dimensions() const { return embedder_->dimensions(); }
int64_t Embedder::max_tokens() const { return embedder_->most_tokens(); }

ImageEmbedder ImageEmbedder::load(const std::string& model, const Options& options, const EmbedOptions& embed_options,
                                  const ImageOptions& image_options) {
  return ImageEmbedder(Model::load(model, options), embed_options, image_options);
}

ImageEmbedder::ImageEmbedder(const Model& model, const EmbedOptions& embed_options, const ImageOptions& image_options)
    : embedder_(std::make_shared<const tasks::ImageEmbedder>(model.model_, embed_options, image_options)) {}

Tensor ImageEmbedder::embed(const std::vector<ImageInput>& images, const OnBadImage& on_bad_image) const {
  return embedder_->embed(images, on_bad_image, [](size_t /*done*/) {});
}

int64_t ImageEmbedder::dimensions() const { return embedder_->dimensions(); }

}  // namespace nybble
