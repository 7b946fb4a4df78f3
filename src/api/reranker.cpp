#include "nybble/reranker.h"

#include "calibrate/loading.h"
#include "hub/model_name.h"
#include "tasks/reranker.h"

namespace nybble {

Reranker Reranker::load(const std::string& model, const Options& options) {
  runtime::check_options(options);
  const ModelSource source = open_model_source(model);
  return Reranker(
      std::make_shared<const tasks::Reranker>(source, [&] { return calibration::load_model(source, options); }));
}

Reranker::Reranker(const Model& model)
    : reranker_(std::make_shared<const tasks::Reranker>(model.model_->source(), [&] { return model.model_; })) {}

Ranking Reranker::rerank(std::string_view query, const std::vector<std::string>& documents) const {
  return reranker_->rerank(query, documents);
}

int64_t Reranker::max_tokens() const { return reranker_->most_tokens(); }

}  // namespace nybble
