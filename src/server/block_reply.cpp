#include "server/block_reply.h"

namespace nybble::server {

std::string BlockReply::add(Block::Kind kind, const std::string& text, const std::string& name) {
  std::string events;
  if (blocks_.empty() || blocks_.back().kind != kind || !name.empty()) {
    if (!blocks_.empty()) events = block_end_events(false);
    blocks_.push_back({.kind = kind, .name = name});
    events += block_start_events();
  }
  Block& block = blocks_.back();
  const std::vector<Logprobs> logprobs = std::exchange(unsent_logprobs_, {});
  block.text += text;
  block.logprobs.insert(block.logprobs.end(), logprobs.begin(), logprobs.end());
  return text.empty() ? events : events + delta_events(text, logprobs);
}

std::string BlockReply::events_for(int64_t /*answer*/, const Generation& piece) {
  std::string events = std::exchange(has_begun_, true) ? "" : start_events(piece);
  if (!piece.reasoning.empty()) events += add(Block::Kind::reasoning, piece.reasoning);
  unsent_logprobs_.insert(unsent_logprobs_.end(), piece.logprobs.begin(), piece.logprobs.end());
  if (!piece.content.empty()) events += add(Block::Kind::text, piece.content);
  for (const ToolCall& part : piece.tool_calls) events += add(Block::Kind::call, part.arguments, part.name);
  if (piece.finish_reason != FinishReason::none && blocks_.empty()) events += add(Block::Kind::text, "");
  return events;
}

std::string BlockReply::last_events(std::span<const Generation> answers) {
  const std::string events = block_end_events(answers.front().finish_reason == FinishReason::length);
  return events + end_events(answers.front());
}

// A whole answer is one piece that makes all the blocks.
JsonTree BlockReply::whole(std::span<const Generation> answers) {
  events_for(0, answers.front());
  return whole_json(answers.front());
}

}  // namespace nybble::server
