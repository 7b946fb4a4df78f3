#pragma once

#include <memory>
#include <span>
#include <vector>

#include "generate/prefix_tree.h"
#include "generate/request.h"

namespace nybble::generate {

// Decides what each pass over the weights reads, and makes the pass. For one thread at a time.
class Scheduler {
 public:
  static constexpr int64_t kMostRunning = 32;

  explicit Scheduler(const TextModel& model);

  // Reads up to Options::chunk tokens: first each running request's latest, then slices of prompts, in the order given,
  // and then guesses. A waiting request starts when there are rows and memory for it. Long prompts are read one at a
  // time, in thin slices while other requests run. When memory runs out, the latest requests give up their KV cache and
  // wait to be read again. One that fails ends, and the others go on. Beam searches take a pass of their own.
  void step(std::span<Request* const> requests);

 private:
  using Requests = std::span<Request* const>;

  int64_t bytes_needed(const Request& request) const;
  bool is_long(const runtime::Sequence& sequence) const { return sequence.unread() > model_->chunk(); }
  int64_t thin_slice() const;
  std::vector<Request*> keep_running(Requests requests);
  std::vector<Request*> choose_batch(Requests requests);
  void start(Request& request, bool takes_long);
  int64_t tree_room() const;
  // A GPU's bits depend on the rows of a step, so there the clock must not decide them.
  bool is_timed() const { return model_->gpu() == nullptr && !is_reckless_; }
  int64_t room_for_guesses(int64_t rows) const;
  void add_guesses(Requests batch);
  void run(Requests batch);
  void recover(Requests batch);
  void step_searches(Requests requests);
  void run_searches(Requests batch);
  void retire(Request& request);

  std::shared_ptr<const runtime::Model> model_;
  runtime::Decoder decoder_;
  size_t vocabulary_;
  bool has_memory_limit_;
  // In bytes of the KV cache. Under a memory limit, the first also covers the prefix tree.
  int64_t running_budget_ = 0;
  int64_t tree_budget_ = 0;
  int64_t reserved_ = 0;  // For the running requests.
  PrefixTree tree_;
  std::vector<float> logits_;
  std::shared_ptr<const runtime::Model> draft_;
  std::unique_ptr<Predictor> predictor_;
  bool is_reckless_;
  StepCosts costs_;
};

}  // namespace nybble::generate
