#pragma once

#include "server/block_reply.h"
#include "text/tokenizer.h"

namespace nybble::server {

class ResponsesReply : public BlockReply {
 public:
  ResponsesReply(const ApiRequest& request, const Field& body);

  std::string failure_event(const ApiError& error) override;

 private:
  std::string start_events(const Generation& first_piece) override;
  std::string block_start_events() override;
  std::string delta_events(const std::string& text, std::span<const Logprobs> logprobs) override;
  std::string block_end_events(bool is_cut_short) override;
  std::string end_events(const Generation& answer) override;
  JsonTree whole_json(const Generation& answer) override;

  std::string event(std::string_view type, const JsonTree& members);
  // With the place of the last block.
  std::string block_event(std::string_view type, JsonTree members);
  JsonTree logprob_list(std::span<const Logprobs> logprobs) const;
  JsonTree part_json(const Block& block) const;
  JsonTree item_json(const Block& block, std::string_view status) const;

  text::Tokenizer tokenizer_;
  JsonTree response_;  // As it starts.
  int64_t events_ = 0;
};

}  // namespace nybble::server
