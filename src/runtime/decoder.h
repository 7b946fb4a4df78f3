#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/cancellation.h"
#include "plan/kv_cache.h"
#include "runtime/executor.h"
#include "runtime/model.h"

namespace nybble::runtime {

// The tokens that a language model has read, with their keys and values. A copy is a fork: it shares the cache's pages
// until either is written. For one thread at a time, though forks may go to different threads.
class Sequence {
 public:
  explicit Sequence(std::shared_ptr<const Model> model);

  // An embedding has a negative number, which means nothing to another sequence.
  const std::vector<int32_t>& tokens() const { return tokens_; }
  int64_t length() const { return std::ssize(tokens_); }
  // Forgets all but the first `length` tokens, if it has more. Those behind a freed window become unread.
  void truncate(int64_t length);
  // Forgets every token, but keeps the memory for the next ones.
  void restart();

  // The tokens must be in the vocabulary, fit the context, and not be this sequence's own. They are not read yet.
  void append(std::span<const int32_t> tokens);
  // The same for embeddings, [count, width], in the place of tokens.
  void append_embeddings(std::span<const float> rows);
  // How many of the tokens the cache holds, and how many it does not.
  int64_t cached() const { return cached_; }
  int64_t unread() const { return length() - cached_; }

  bool is_past_rope_switch() const { return is_past_rope_switch_; }
  std::span<const PageSet> pages() const { return cache_.pages(); }
  // Takes the pages in which another sequence has the first `length` tokens, if it has read nothing itself.
  void adopt(std::span<const PageSet> pages, int64_t length);

 private:
  friend class Decoder;

  std::shared_ptr<const Model> model_;
  std::vector<int32_t> tokens_;
  // Token -1 - i is the i-th. They are kept, since a sequence may have to be read again.
  std::vector<Tensor> embeddings_;
  KvCache cache_;
  int64_t cached_ = 0;
  bool is_past_rope_switch_ = false;
};

struct Advance {
  Sequence* sequence = nullptr;
  std::span<const int32_t> tokens;
  // Room for the logits of the last n new rows, [n, vocabulary]; n may be 0.
  std::span<float> logits;
  std::span<const float> embeddings = {};  // Rows that come before the tokens, [count, width].
};

// One user's state for running a language model. For one thread at a time. Errors name the model.
class Decoder {
 public:
  // 0 threads means as many as the model's options say. Throws if the model does not generate text. It is for
  // the caller to check the memory limit, with Model::admit.
  explicit Decoder(std::shared_ptr<const Model> model, int threads = 0);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // Any thread may call this, even during a step.
  std::unique_ptr<Decoder> clone() const { return std::make_unique<Decoder>(model_, state_.threads); }
  // An `advance` that is called within this one's `run` can be cancelled.
  Cancellation& cancellation() { return cancellation_; }

  void observe(StepObserver observer) { state_.observer = std::move(observer); }

  // Appends tokens to several sequences, and reads them together, Options::chunk rows at a time. It throws, and changes
  // nothing, if a token is out of range or a sequence would outgrow the context.
  void advance(std::span<const Advance> advances);

  // Reads at most a chunk of the sequences' unread tokens, in their order, and appends nothing. Logits are written as
  // their tokens are read. Gives whether there were any. If it throws, it has read none.
  bool read_chunk(std::span<const Advance> advances);

 private:
  void check(std::span<const Advance> advances) const;
  void add_rows(const Advance& advance);
  // Null unless the parts' logits lie end to end, so that the output layer can write them in place.
  float* contiguous_logits() const;
  void run_rows();

  // One sequence's rows in the next run.
  struct Part {
    Sequence* sequence;
    int64_t end;
    std::span<float> logits;
  };

  std::shared_ptr<const Model> model_;
  DecoderInfo info_;
  RunState state_;
  Executor executor_;
  std::vector<int32_t> inputs_[DecoderInfo::kEmbeddings];
  std::vector<float> embeddings_;
  std::vector<const KvCache*> caches_;
  std::vector<Part> parts_;
  std::vector<int64_t> first_lengths_;
  GrowingBuffer logits_;
  Cancellation cancellation_;
};

// Throws unless the vocabulary has it.
void check_token(const DecoderInfo& info, int64_t token);

}  // namespace nybble::runtime
