#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/cancellation.h"
#include "runtime/hidden_states.h"
#include "runtime/runner.h"
#include "runtime/sequence.h"

namespace nybble::runtime {

struct Advance {
  Sequence* sequence = nullptr;
  std::span<const int32_t> tokens;
  // Room for the logits of the last n new rows, [n, vocabulary]; n may be 0.
  std::span<float> logits;
  std::span<const float> embeddings = {};  // Rows that come before the tokens, [count, width].
  int64_t most_rows = INT64_MAX;           // For one `read_chunk`.
  HiddenStates* hidden = nullptr;          // Filled if the model uses a prediction head.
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
  // their tokens are read. Gives whether there were any. If it throws, it has read none, and a recurrent model may
  // have to read some earlier ones again.
  bool read_chunk(std::span<const Advance> advances);

 private:
  void check(std::span<const Advance> advances) const;
  void add_rows(const Advance& advance);
  void add_row(const Sequence& sequence, int64_t position);
  Runner& companion(const char* name);
  const KvCache& keys_of(const Sequence& sequence);
  std::span<const float> embedding_in(ImageRows& image, int64_t row);
  // Null unless the parts' logits lie end to end, so that the output layer can write them in place.
  float* contiguous_logits() const;
  void run_rows();
  void store_hidden_states() const;

  // One sequence's rows in the next run.
  struct Part {
    Sequence* sequence;
    int64_t end;
    std::span<float> logits;
    HiddenStates* hidden;
    int64_t wanted_rows;  // Its last ones.
  };

  std::shared_ptr<const Model> model_;
  DecoderInfo info_;
  RunState state_;
  Executor executor_;
  std::vector<int32_t> inputs_[DecoderInfo::kEmbeddings];
  std::vector<float> embeddings_;
  // Each is empty unless the model has that input.
  std::vector<int32_t> places_;
  std::vector<int32_t> ends_;
  std::vector<int32_t> encodings_;
  std::vector<int32_t> scored_;
  std::vector<const std::byte*> addresses_;
  std::optional<Runner> companion_;  // The encoder or the vision tower.
  std::vector<const KvCache*> caches_;
  std::vector<Part> parts_;
  std::vector<int64_t> first_lengths_;
  GrowingBuffer logits_;
  GrowingBuffer hidden_;
  Cancellation cancellation_;
};

}  // namespace nybble::runtime
