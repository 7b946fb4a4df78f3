#include "server/served_model.h"

#include <algorithm>

namespace nybble::server {

ServedModel::ServedModel(const std::shared_ptr<const runtime::Model>& model,
                         const generate::TextModel::OpenModel& open_draft, int parallel, bool shares_memory)
    : bytes_(model->program().weight_bytes) {
  const bool has_limit = model->options().memory_limit != 0;
  if (has_limit) bytes_ = model->forecast({}).peak_bytes;
  const auto loaded = [&] { return model; };
  if (tasks::Recognizer::suits(model->source())) {
    speech_.emplace(tasks::Recognizer::load(model->source(), {}, loaded));
  } else if (model->decoder()) {
    generate::TextModel text(generate::TextSetup(model->source()), model, open_draft);
    if (has_limit) bytes_ += text.draft_bytes();
    if (has_limit && shares_memory) text.memory_limit = std::min(text.memory_limit, bytes_);
    generator_.emplace(std::move(text), parallel);
  } else if (std::ranges::count(model->outputs(), "logits", &TensorInfo::name) != 0) {
    reranker_.emplace(model->source(), loaded);
    encoder_.emplace(reranker_->graph(), 1,
                     [this](tasks::BatchSessions& sessions, auto pairs, std::span<float> logits) {
                       reranker_.value().score(sessions, pairs, logits);
                     });
  } else {
    embedder_.emplace(model->source(), EmbedOptions(), loaded);
    encoder_.emplace(embedder_->graph(), embedder_->dimensions(),
                     [this](tasks::BatchSessions& sessions, auto texts, std::span<float> vectors) {
                       embedder_.value().embed(sessions, texts, vectors, [](size_t /*done*/) {});
                     });
  }
}

std::string_view ServedModel::task() const {
  if (speech_) return "transcribe";
  if (generator_) return "generate";
  return embedder_ ? "embed" : "rerank";
}

int64_t ServedModel::most_tokens() const {
  if (speech_) return 0;
  if (generator_) return generator_->engine()->model().model->context();
  return embedder_ ? embedder_->most_tokens() : reranker_.value().most_tokens();
}

void ServedModel::require_task(std::string_view wanted) const {
  if (task() != wanted)
    throw ApiError(400, fmt::format("this model can {}, but not {}. Name one that can.", task(), wanted), "", "model");
}

GenerationRunner& ServedModel::generator() {
  require_task("generate");
  return generator_.value();
}

SpeechRunner& ServedModel::speech() {
  require_task("transcribe");
  return speech_.value();
}

const tasks::Embedder& ServedModel::embedder() const {
  require_task("embed");
  return embedder_.value();
}

const tasks::Reranker& ServedModel::reranker() const {
  require_task("rerank");
  return reranker_.value();
}

}  // namespace nybble::server
