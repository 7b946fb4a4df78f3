#include "server/metrics.h"

#include <fmt/format.h>

#include "base/memory.h"

namespace nybble::server {

void Metrics::count_response(int status) {
  const std::scoped_lock lock(mutex_);
  ++responses_[status];
}

void Metrics::count_answer(const Generation& answer) {
  const std::scoped_lock lock(mutex_);
  prompt_tokens_ += answer.prompt_tokens;
  cached_tokens_ += answer.cached_tokens;
  generated_tokens_ += std::ssize(answer.token_ids);
  drafted_tokens_ += answer.drafted_tokens;
}

void Metrics::count_abandoned() {
  const std::scoped_lock lock(mutex_);
  ++abandoned_;
}

void Metrics::count_encoded(int64_t tokens) {
  const std::scoped_lock lock(mutex_);
  encoded_tokens_ += tokens;
}

void Metrics::time_first_token(double seconds) {
  const std::scoped_lock lock(mutex_);
  ++first_tokens_;
  first_token_seconds_ += seconds;
  for (size_t bucket = 0; bucket < kFirstTokenSeconds.size(); ++bucket)
    first_tokens_within_[bucket] += seconds <= kFirstTokenSeconds[bucket] ? 1 : 0;
}

std::string Metrics::text(int64_t open_answers, int64_t loaded_models) const {
  std::string lines;
  const auto describe = [&](std::string_view name, std::string_view type, std::string_view help) {
    lines += fmt::format("# HELP nybble_{0} {2}\n# TYPE nybble_{0} {1}\n", name, type, help);
  };
  const auto add = [&](std::string_view name, std::string_view help, int64_t value) {
    describe(name, name.ends_with("_total") ? "counter" : "gauge", help);
    lines += fmt::format("nybble_{} {}\n", name, value);
  };
  add("open_answers", "Answers that are running or waiting.", open_answers);
  add("loaded_models", "Models in memory.", loaded_models);
  add("resident_bytes", "The process's resident memory.", static_cast<int64_t>(resident_bytes()));

  const std::scoped_lock lock(mutex_);
  describe("responses_total", "counter", "Responses, by HTTP status.");
  for (const auto& [status, count] : responses_)
    lines += fmt::format("nybble_responses_total{{status=\"{}\"}} {}\n", status, count);
  add("abandoned_requests_total", "Requests whose clients hung up.", abandoned_);
  add("prompt_tokens_total", "Tokens in the prompts of finished answers.", prompt_tokens_);
  add("cached_tokens_total", "Those of them that were not read again.", cached_tokens_);
  add("generated_tokens_total", "Tokens in finished answers.", generated_tokens_);
  add("drafted_tokens_total", "Those of them that were right guesses.", drafted_tokens_);
  add("encoded_tokens_total", "Tokens that were embedded or reranked.", encoded_tokens_);
  describe("first_token_seconds", "histogram", "From a request's arrival to its first token.");
  for (size_t bucket = 0; bucket < kFirstTokenSeconds.size(); ++bucket) {
    lines += fmt::format("nybble_first_token_seconds_bucket{{le=\"{}\"}} {}\n", kFirstTokenSeconds[bucket],
                         first_tokens_within_[bucket]);
  }
  lines += fmt::format("nybble_first_token_seconds_bucket{{le=\"+Inf\"}} {}\n", first_tokens_);
  lines += fmt::format("nybble_first_token_seconds_sum {}\n", first_token_seconds_);
  return lines + fmt::format("nybble_first_token_seconds_count {}\n", first_tokens_);
}

}  // namespace nybble::server
