#pragma once

#include <optional>

#include "server/encoder_runner.h"
#include "server/generation_runner.h"
#include "server/speech_runner.h"
#include "tasks/embedder.h"
#include "tasks/reranker.h"

namespace nybble::server {

// A loaded model, with the thread that runs it. It does one of four jobs.
class ServedModel {
 public:
  // With `shares_memory`, its KV cache keeps to one context's worth, however far below the memory limit that is.
  ServedModel(const std::shared_ptr<const runtime::Model>& model, const generate::TextModel::OpenModel& open_draft,
              int parallel, bool shares_memory);

  // Each throws a 400 for a model that does another job.
  GenerationRunner& generator();
  SpeechRunner& speech();
  const tasks::Embedder& embedder() const;
  const tasks::Reranker& reranker() const;
  // For those two.
  EncoderRunner& encoder() { return encoder_.value(); }

  std::string_view task() const;
  int64_t most_tokens() const;
  // What it counts for against the memory limit, or without one, its weights.
  int64_t bytes() const { return bytes_; }

 private:
  void require_task(std::string_view wanted) const;

  int64_t bytes_;
  std::optional<tasks::Embedder> embedder_;
  std::optional<tasks::Reranker> reranker_;
  std::optional<EncoderRunner> encoder_;
  std::optional<GenerationRunner> generator_;
  std::optional<SpeechRunner> speech_;
};

}  // namespace nybble::server
