#pragma once

#include <exception>
#include <optional>
#include <span>
#include <vector>

#include "generate/beam_search.h"
#include "generate/constraint.h"
#include "generate/drafter.h"
#include "generate/text_model.h"
#include "runtime/decoder.h"

namespace nybble::generate {

// What a request has done.
struct Progress {
  std::vector<TokenId> tokens;  // Without the end token.
  FinishReason finish_reason = FinishReason::none;
  std::exception_ptr failure;
  int64_t cached_tokens = 0;
  int64_t drafted_tokens = 0;
  std::vector<Logprobs> logprobs = {};  // One for each token, or none.

  bool has_ended() const { return finish_reason != FinishReason::none || failure; }
};

// One text on its way from a prompt to its last token: waiting, then running, then ended. It may be sent
// back to wait. Whoever runs it reads its
// sequence's unread tokens, and gives it their last logits.
class Request {
 public:
  // Throws for a prompt or options that do not suit the model, which must outlive it. An empty prompt starts from BOS.
  // The options must have passed check_generate_options.
  Request(const TextModel& model, Prompt prompt, const GenerateOptions& options);

  int64_t prompt_length() const { return std::ssize(prompt_.tokens); }
  int64_t most_tokens() const { return most_tokens_; }
  const Progress& progress() const { return progress_; }

  // The prompt's tokens and the answer's so far.
  int64_t length() const { return prompt_length() + std::ssize(progress_.tokens); }
  // With those, and none of them read.
  runtime::Sequence make_sequence() const;

  // With more than one beam, it has a search in the place of a sequence, and all its tokens come at the end.
  int64_t beams() const { return beams_.count; }
  // Null until it has begun, and once it is released.
  BeamSearch* search() { return search_ ? &*search_ : nullptr; }
  void begin_search();
  // A row for each of the search's beams. It changes them.
  void take_beam_logits(std::span<float> logits);

  // Null unless it holds a KV cache: from `start` until `release`.
  runtime::Sequence* sequence() { return running_ ? &running_->sequence : nullptr; }
  // `sequence` has its tokens.
  void start(runtime::Sequence sequence);

  // Appends up to `most` guesses to the sequence, as far as they pay.
  void guess(int64_t most, Guessing& guessing);
  Drafter& drafter() { return running_.value().drafter; }
  // Takes a row for the last token, and one for each guess. From each row it chooses a token, just as if there were no
  // guesses, until one is not the guess. The sequence then has the text so far, with whatever a
  // constraint fixes next. It changes the logits.
  void take_logits(std::span<float> logits);
  void cancel();
  void fail_with(std::exception_ptr failure) { progress_.failure = std::move(failure); }
  void release();

 private:
  struct Running {
    runtime::Sequence sequence;
    // The windows at the prompt's end stay, since a chat's next prompt may leave this answer's reasoning out.
    std::vector<PageSet> prompt_pages = {};
    Drafter drafter = {};
  };

  void apply_rules(std::span<float> logits) const;
  TokenId choose(std::span<const TokenId> text, std::span<float> logits);
  // Gives whether the text goes on.
  bool add_token(TokenId token);
  void append_fixed_tokens();

  const TextModel& model_;
  Prompt prompt_;
  Sampling sampling_;
  uint64_t seed_;
  std::vector<TokenId> end_tokens_;
  int64_t most_tokens_ = 0;
  TextSoFar text_;
  std::optional<int64_t> logprobs_;
  std::optional<Constraint> constraint_;
  std::optional<Sampler> sampler_;  // From the first start.
  std::vector<float> raw_logits_;   // Of the latest choice, for its log-probabilities.
  std::optional<Running> running_;
  BeamSettings beams_;
  std::optional<BeamSearch> search_;
  Progress progress_;
};

}  // namespace nybble::generate
