#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/reply.h"

namespace nybble::server {

// The reply of an API in which one answer is a list of blocks, each of which streams as a start, deltas and an end.
class BlockReply : public Reply {
 public:
  JsonTree whole(std::span<const Generation> answers) final;
  std::string events_for(int64_t answer, const Generation& piece) final;
  std::string last_events(std::span<const Generation> answers) final;

 protected:
  struct Block {
    enum class Kind : uint8_t { reasoning, text, call };

    Kind kind;
    std::string text = {};  // Or a call's arguments.
    std::string name = {};
    std::string id = new_call_id();
    std::vector<Logprobs> logprobs = {};
  };

  // Those of blocks concern the last of `blocks_`.
  virtual std::string start_events(const Generation& first_piece) = 0;
  virtual std::string block_start_events() = 0;
  virtual std::string delta_events(const std::string& text, std::span<const Logprobs> logprobs) = 0;
  virtual std::string block_end_events(bool is_cut_short) = 0;
  virtual std::string end_events(const Generation& answer) = 0;
  virtual JsonTree whole_json(const Generation& answer) = 0;

  std::vector<Block> blocks_;

 private:
  std::string add(Block::Kind kind, const std::string& text, const std::string& name = "");

  bool has_begun_ = false;
  std::vector<Logprobs> unsent_logprobs_;
};

}  // namespace nybble::server
