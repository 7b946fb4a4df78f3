#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tasks/batch_sessions.h"
#include "text/tokenizer.h"

namespace nybble::tasks {

// Texts are tokenized and sorted by length this many at a time, to bound memory.
constexpr size_t kEncodedTogether = 16384;

// Runs an encoder on lists of tokens. Only texts of one length share a batch, so nothing is padded, and none do if the
// model would mix them. So a result never depends on the other texts. Any thread may use it, with sessions of its own.
class TextEncoder {
 public:
  // Given a text's index, and its row of the output. It is called on any of the threads, but on one at a time.
  using Result = FunctionRef<void(size_t index, std::span<const float> row)>;

  // Throws unless the model takes text. `most_tokens` is the limit that its other files give. With
  // `padding`, that token fills a text up to a fixed length, and there need be no mask.
  TextEncoder(const std::shared_ptr<const runtime::Model>& model, int64_t most_tokens,
              std::optional<text::TokenId> padding = {});

  const TaskGraph& graph() const { return graph_; }
  int64_t most_tokens() const { return most_tokens_; }

  // An empty text gives an empty row.
  void run(BatchSessions& sessions, std::span<const text::EncodedText> texts, size_t output, Result take) const;

 private:
  using Batch = std::span<const text::EncodedText* const>;

  void read_inputs();
  std::vector<NamedTensor> inputs_for(Batch batch) const;
  int64_t most_rows(int64_t length) const;
  // Of texts that are sorted by length, and not empty.
  std::vector<Batch> cut_into_batches(Batch texts) const;
  Tensor run_batch(runtime::Session& session, Batch batch, size_t output) const;

  TaskGraph graph_;
  int64_t most_tokens_;
  std::optional<text::TokenId> padding_;
  Shape input_shape_;  // [batch, length], with -1 where an export has not fixed it.
};

// With the tokenizer's special tokens around it, and cut to fit.
text::EncodedText wrap_tokens(const text::Tokenizer& tokenizer, std::span<const text::TokenId> body,
                              int64_t most_tokens, bool truncates_left);

}  // namespace nybble::tasks
