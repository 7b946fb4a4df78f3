#include "nybble/embedder.h"

#include "hub/model_name.h"
#include "tasks/embedder.h"

namespace nybble {

Embedder Embedder::load(const std::string& model, const Options& options, const EmbedOptions& embed_options) {
  runtime::check_options(options);
  const ModelSource source = open_model_source(model);
  return Embedder(std::make_shared<const tasks::Embedder>(
      source, embed_options, [&] { return std::make_shared<const runtime::Model>(source, options); }));
}

Embedder::Embedder(const Model& model, const EmbedOptions& embed_options)
    : embedder_(std::make_shared<const tasks::Embedder>(model.model_->source(), embed_options,
                                                        [&] { return model.model_; })) {}

Embeddings Embedder::embed(const std::vector<std::string>& texts) const {
  return embedder_->embed(texts, [](size_t /*texts_done*/) {});
}

int64_t Embedder::dimensions() const { return embedder_->dimensions(); }
int64_t Embedder::max_tokens() const { return embedder_->most_tokens(); }

}  // namespace nybble
