#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "nybble/generation.h"

namespace nybble::server {

// Any thread may use it.
class Metrics {
 public:
  void count_response(int status);
  void count_answer(const Generation& answer);
  void count_abandoned();
  void count_encoded(int64_t tokens);
  void time_first_token(double seconds);

  // In Prometheus's text format.
  std::string text(int64_t open_answers, int64_t loaded_models) const;

 private:
  static constexpr std::array kFirstTokenSeconds = {0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0};

  mutable std::mutex mutex_;
  std::map<int, int64_t> responses_;
  int64_t abandoned_ = 0;
  int64_t prompt_tokens_ = 0;
  int64_t cached_tokens_ = 0;
  int64_t generated_tokens_ = 0;
  int64_t drafted_tokens_ = 0;
  int64_t encoded_tokens_ = 0;
  std::array<int64_t, kFirstTokenSeconds.size()> first_tokens_within_ = {};
  int64_t first_tokens_ = 0;
  double first_token_seconds_ = 0;
};

}  // namespace nybble::server
