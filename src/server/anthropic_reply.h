#pragma once

#include "server/block_reply.h"

namespace nybble::server {

class AnthropicReply : public BlockReply {
 public:
  AnthropicReply(std::string model, int64_t most_tokens) : model_(std::move(model)), most_tokens_(most_tokens) {}

  std::string failure_event(const ApiError& error) override { return named_event(error.body(Dialect::anthropic)); }

 private:
  std::string start_events(const Generation& first_piece) override;
  std::string block_start_events() override;
  std::string delta_events(const std::string& text, std::span<const Logprobs> logprobs) override;
  std::string block_end_events(bool is_cut_short) override;
  std::string end_events(const Generation& answer) override;
  JsonTree whole_json(const Generation& answer) override;

  static JsonTree block_json(const Block& block);
  JsonTree empty_message(const Generation& generation) const;
  JsonTree ending_of(const Generation& answer) const;

  std::string id_ = "msg_" + random_id();
  std::string model_;
  int64_t most_tokens_;
};

}  // namespace nybble::server
