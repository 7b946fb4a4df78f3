#include "server/anthropic_reply.h"

namespace nybble::server {
namespace {

// Here the input's tokens leave out those that came from the cache.
JsonTree message_usage(const Generation& generation) {
  return {{"input_tokens", generation.prompt_tokens - generation.cached_tokens},
          {"cache_read_input_tokens", generation.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"output_tokens", generation.token_ids.size()}};
}

}  // namespace

JsonTree AnthropicReply::block_json(const Block& block) {
  if (block.kind == Block::Kind::reasoning) return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
  if (block.kind == Block::Kind::text) return {{"type", "text"}, {"text", block.text}};
  JsonTree input = JsonTree::object();
  try {
    if (!block.text.empty()) input = read_json_tree(block.text, "the arguments");
  } catch (const Error&) {
    input = JsonTree::object();  // The call was cut short.
  }
  return {{"type", "tool_use"}, {"id", block.id}, {"name", block.name}, {"input", std::move(input)}};
}

JsonTree AnthropicReply::empty_message(const Generation& generation) const {
  return {{"id", id_},
          {"type", "message"},
          {"role", "assistant"},
          {"model", model_},
          {"content", JsonTree::array()},
          {"stop_reason", nullptr},
          {"stop_sequence", nullptr},
          {"usage", message_usage(generation)}};
}

JsonTree AnthropicReply::ending_of(const Generation& answer) const {
  if (!answer.stop_string.empty()) return {{"stop_reason", "stop_sequence"}, {"stop_sequence", answer.stop_string}};
  std::string_view reason = waits_for_tools(answer, !answer.tool_calls.empty()) ? "tool_use" : "end_turn";
  if (answer.finish_reason == FinishReason::length)
    reason = std::ssize(answer.token_ids) == most_tokens_ ? "max_tokens" : "model_context_window_exceeded";
  return {{"stop_reason", reason}, {"stop_sequence", nullptr}};
}

std::string AnthropicReply::start_events(const Generation& first_piece) {
  return named_event({{"type", "message_start"}, {"message", empty_message(first_piece)}});
}

std::string AnthropicReply::block_start_events() {
  return named_event(
      {{"type", "content_block_start"}, {"index", blocks_.size() - 1}, {"content_block", block_json(blocks_.back())}});
}

std::string AnthropicReply::delta_events(const std::string& text, std::span<const Logprobs> /*logprobs*/) {
  // By the kind of block.
  constexpr std::pair<const char*, const char*> kDeltas[] = {
      {"thinking_delta", "thinking"}, {"text_delta", "text"}, {"input_json_delta", "partial_json"}};
  const auto [type, key] = kDeltas[static_cast<size_t>(blocks_.back().kind)];
  return named_event(
      {{"type", "content_block_delta"}, {"index", blocks_.size() - 1}, {"delta", {{"type", type}, {key, text}}}});
}

std::string AnthropicReply::block_end_events(bool /*is_cut_short*/) {
  return named_event({{"type", "content_block_stop"}, {"index", blocks_.size() - 1}});
}

std::string AnthropicReply::end_events(const Generation& answer) {
  return named_event({{"type", "message_delta"}, {"delta", ending_of(answer)}, {"usage", message_usage(answer)}}) +
         named_event({{"type", "message_stop"}});
}

JsonTree AnthropicReply::whole_json(const Generation& answer) {
  JsonTree message = empty_message(answer);
  message.update(ending_of(answer));
  for (const Block& block : blocks_) message["content"].push_back(block_json(block));
  return message;
}

}  // namespace nybble::server
