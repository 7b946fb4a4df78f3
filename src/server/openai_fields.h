// What OpenAI's routes read and write alike.
#pragma once

#include "server/conversation.h"

namespace nybble::server {

// Of chat completions and completions: everything but the prompt and the log-probabilities.
GenerationOrder completion_order(const Field& body);
void refuse_other_openai_fields(const Field& body);

// `holder` has the schema of a "json_schema" format: a member of it in one API, and itself in the other.
void read_format(const Field& format, std::string_view holder, GenerateOptions& options);
void read_tool_choice(const Field& body, Conversation& conversation);

// A text or a list of token ids, or a list of either.
std::vector<Field> texts_or_token_lists(const Field& given, size_t most);
std::vector<TokenId> token_list(const Field& ids);

// Each prompt counts once, however many choices it has.
JsonTree completion_usage(std::span<const Generation> answers, int64_t choices);
// With its bytes, and the likeliest others.
JsonTree logprobs_json(const Logprobs& logprobs, const text::Tokenizer& tokenizer);

// The two kinds of completion differ only in their choices.
class CompletionReply : public Reply {
 public:
  CompletionReply(const ApiRequest& request, const Field& body, int64_t choices, std::string_view id_prefix,
                  std::string_view whole_type, std::string_view chunk_type);

  JsonTree whole(std::span<const Generation> answers) final;
  std::string events_for(int64_t answer, const Generation& piece) final;
  std::string last_events(std::span<const Generation> answers) final;
  std::string failure_event(const ApiError& error) final { return data_event(error.body(Dialect::openai)); }

 protected:
  virtual JsonTree whole_choice(int64_t index, const Generation& answer) = 0;
  // None if the piece has nothing to show.
  virtual std::vector<JsonTree> chunk_choices(int64_t index, const Generation& piece) = 0;

  text::Tokenizer tokenizer_;

 private:
  JsonTree envelope(std::string_view type, JsonTree choices) const;

  std::string id_;
  std::string model_;
  int64_t created_ = seconds_since_epoch();
  int64_t choices_;
  bool sends_usage_;
  std::string_view whole_type_;
  std::string_view chunk_type_;
};

}  // namespace nybble::server
