#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "measure/benchmark.h"

namespace nybble {

// A count that is left open gets a usual value that fits the context. 0 leaves its phase out.
struct LanguageWorkload {
  std::optional<int64_t> prompt_tokens;
  std::optional<int64_t> new_tokens;
  int64_t depth = 0;      // Tokens that are in the cache before each phase.
  int64_t sequences = 1;  // That are decoded together.

  bool is_given() const { return prompt_tokens || new_tokens || depth != 0 || sequences != 1; }
};

struct PhaseTimings {
  int64_t tokens = 0;  // Of each sequence.
  int64_t sequences = 1;
  double median_ms = 0;
  std::vector<TimedStep> steps;  // Only for a profile. Times and flops are sums over the phase.

  double tokens_per_second() const { return 1000 * static_cast<double>(tokens * sequences) / median_ms; }
};

struct LanguageTimings {
  Timings both;  // Without steps.
  PhaseTimings prefill;
  PhaseTimings decode;
};

// Times, apart and warmed, a prompt of random tokens with logits for its last, and random tokens one at a time with
// logits for each, as llama-bench does. With `runs` 0 it takes as many as fill about two seconds.
LanguageTimings benchmark_language_model(const std::shared_ptr<const runtime::Model>& model,
                                         const LanguageWorkload& workload, int64_t runs, bool profile);

}  // namespace nybble
