#include "measure/language_benchmark.h"

#include <algorithm>
#include <random>
#include <unordered_map>

#include "base/error.h"
#include "measure/timing.h"
#include "runtime/decoder.h"

namespace nybble {
namespace {

constexpr int64_t kUsualPromptTokens = 128;
constexpr int64_t kUsualNewTokens = 32;
constexpr double kUsualTotalMs = 2000;
constexpr int64_t kFewestUsualRuns = 3;

// Each of `sequences` reads `tokens`, `at_once` at a time.
struct Phase {
  int64_t tokens;
  int64_t at_once;
  int64_t sequences;
};

// Sequences with different tokens, which are cut back to their depth before each phase.
class Phases {
 public:
  Phases(const std::shared_ptr<const runtime::Model>& model, const LanguageWorkload& workload, int64_t longest_phase)
      : decoder_(model),
        sequences_(workload.sequences, runtime::Sequence(model)),
        vocabulary_(model->decoder()->vocabulary),
        logits_(workload.sequences * vocabulary_),
        depth_(workload.depth) {
    std::minstd_rand generator;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run should see the same tokens.
    tokens_.resize(depth_ + longest_phase + workload.sequences);
    for (int32_t& token : tokens_) token = static_cast<int32_t>(generator() % vocabulary_);
    if (depth_ > 0) read(depth_, workload.sequences);
    const CacheLayout& layout = model->cache_layout();
    if (layout.state_bytes() > 0 || std::ranges::any_of(layout.kinds, &KvLayout::window)) at_depth_ = sequences_;
  }

  // In milliseconds.
  double time(const Phase& phase) {
    for (size_t index = 0; index < sequences_.size(); ++index) {
      sequences_[index].truncate(depth_);
      if (sequences_[index].unread() > 0) sequences_[index] = at_depth_.at(index);
    }
    const Clock::time_point start = Clock::now();
    for (int64_t done = 0; done < phase.tokens; done += phase.at_once) read(phase.at_once, phase.sequences);
    return phase.tokens == 0 ? 0 : milliseconds_since(start);
  }

  std::vector<TimedStep> time_steps(const Phase& phase, int64_t runs) {
    std::vector<TimedStep> steps;
    std::vector<std::vector<double>> times;
    std::unordered_map<const Step*, size_t> index_of;
    int64_t run = 0;
    decoder_.observe([&](const BoundStep& bound, double seconds) {
      const auto [entry, is_new] = index_of.try_emplace(bound.step, steps.size());
      if (is_new) {
        steps.push_back({report_step(bound)});
        times.emplace_back(runs);
      } else if (run == 0) {
        steps[entry->second].step.flops += flops_of(bound.problem);
      }
      times[entry->second][run] += seconds * 1000;
    });
    for (; run < runs; ++run) time(phase);
    decoder_.observe(nullptr);
    for (size_t i = 0; i < steps.size(); ++i) steps[i].median_ms = median(times[i]);
    return steps;
  }

 private:
  void read(int64_t count, int64_t sequences) {
    std::vector<runtime::Advance> advances;
    advances.reserve(sequences);
    for (int64_t index = 0; index < sequences; ++index) {
      advances.push_back({&sequences_[index], std::span(tokens_).subspan(sequences_[index].length() + index, count),
                          std::span(logits_).subspan(index * vocabulary_, vocabulary_)});
    }
    decoder_.advance(advances);
  }

  runtime::Decoder decoder_;
  std::vector<runtime::Sequence> sequences_;
  std::vector<runtime::Sequence> at_depth_;  // For when a phase has freed the windows there.
  int64_t vocabulary_;
  std::vector<float> logits_;
  std::vector<int32_t> tokens_;
  int64_t depth_;
};

}  // namespace

LanguageTimings benchmark_language_model(const std::shared_ptr<const runtime::Model>& model,
                                         const LanguageWorkload& workload, int64_t runs, bool profile) {
  const std::string& name = model->source().name;
  if (!model->decoder())
    fail("{}: this model does not generate text. Leave out --prompt-tokens, --new-tokens and --depth.", name);
  const int64_t room = std::max<int64_t>(model->context() - workload.depth, 1);
  const int64_t prompt_tokens = workload.prompt_tokens.value_or(std::min(kUsualPromptTokens, room));
  const int64_t new_tokens = workload.new_tokens.value_or(std::min(kUsualNewTokens, room));
  const int64_t longest = std::max(prompt_tokens, new_tokens);
  if (longest == 0) fail("there is nothing to time. Make --prompt-tokens or --new-tokens more than 0.");
  if (workload.depth + longest > model->context()) {
    fail("{}: {} tokens at a depth of {} do not fit in the context of {}. Time fewer, or raise --context.", name,
         longest, workload.depth, model->context());
  }

  if (workload.sequences > model->chunk())
    fail("a step holds at most {} sequences. Time fewer, or raise --chunk.", model->chunk());
  model->admit({});
  const Phase prefill = {prompt_tokens, prompt_tokens, 1};
  const Phase decode = {new_tokens, 1, workload.sequences};
  Phases phases(model, workload, longest);
  phases.time(prefill);
  phases.time({std::min<int64_t>(new_tokens, 1), 1, workload.sequences});

  std::vector<double> prefill_times;
  std::vector<double> decode_times;
  std::vector<double> sums;
  const Clock::time_point start = Clock::now();
  const auto wants_more = [&] {
    if (runs != 0) return std::ssize(sums) < runs;
    return std::ssize(sums) < kFewestUsualRuns || milliseconds_since(start) < kUsualTotalMs;
  };
  while (wants_more()) {
    prefill_times.push_back(phases.time(prefill));
    decode_times.push_back(phases.time(decode));
    sums.push_back(prefill_times.back() + decode_times.back());
  }

  LanguageTimings timings = {.both = {std::ssize(sums), median(sums), std::ranges::min(sums), std::ranges::max(sums)},
                             .prefill = {prompt_tokens, 1, median(prefill_times)},
                             .decode = {new_tokens, workload.sequences, median(decode_times)}};
  if (profile) {
    timings.prefill.steps = phases.time_steps(prefill, timings.both.runs);
    timings.decode.steps = phases.time_steps(decode, timings.both.runs);
  }
  return timings;
}

}  // namespace nybble
