#include "server/responses_reply.h"

#include "server/openai_fields.h"
#include "server/served_model.h"

namespace nybble::server {
namespace {

// By the kind of block.
constexpr std::string_view kItemPrefixes[] = {"rs_", "msg_", "fc_"};
constexpr std::string_view kDeltaNames[] = {"reasoning_text", "output_text", "function_call_arguments"};

}  // namespace

ResponsesReply::ResponsesReply(const ApiRequest& request, const Field& body)
    : tokenizer_(request.model->generator().prompter().tokenizer()),
      response_({{"id", "resp_" + random_id()},
                 {"object", "response"},
                 {"created_at", seconds_since_epoch()},
                 {"status", "in_progress"},
                 {"model", request.model_name},
                 {"output", JsonTree::array()},
                 {"store", false}}) {
  for (const char* key : {"error", "incomplete_details", "usage", "previous_response_id"}) response_[key] = nullptr;
  const JsonTree defaults = {{"instructions", nullptr},
                             {"max_output_tokens", nullptr},
                             {"metadata", JsonTree::object()},
                             {"parallel_tool_calls", true},
                             {"reasoning", nullptr},
                             {"temperature", nullptr},
                             {"text", {{"format", {{"type", "text"}}}}},
                             {"tool_choice", "auto"},
                             {"tools", JsonTree::array()},
                             {"top_p", nullptr},
                             {"truncation", "disabled"}};
  for (const auto& [key, usual] : defaults.items()) {
    const std::optional<Field> given = body.find(key);
    response_[key] = given ? given->json() : usual;
  }
}

std::string ResponsesReply::event(std::string_view type, const JsonTree& members) {
  JsonTree data = {{"type", fmt::format("response.{}", type)}, {"sequence_number", events_++}};
  data.update(members);
  return named_event(data);
}

std::string ResponsesReply::block_event(std::string_view type, JsonTree members) {
  const Block& block = blocks_.back();
  members["output_index"] = blocks_.size() - 1;
  if (members.contains("item")) return event(type, members);
  members["item_id"] = std::string(kItemPrefixes[static_cast<size_t>(block.kind)]) + block.id;
  if (block.kind != Block::Kind::call) members["content_index"] = 0;
  return event(type, members);
}

JsonTree ResponsesReply::logprob_list(std::span<const Logprobs> logprobs) const {
  JsonTree list = JsonTree::array();
  for (const Logprobs& token : logprobs) list.push_back(logprobs_json(token, tokenizer_));
  return list;
}

JsonTree ResponsesReply::part_json(const Block& block) const {
  if (block.kind == Block::Kind::reasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
  return {{"type", "output_text"},
          {"text", block.text},
          {"annotations", JsonTree::array()},
          {"logprobs", logprob_list(block.logprobs)}};
}

JsonTree ResponsesReply::item_json(const Block& block, std::string_view status) const {
  JsonTree item = {{"id", std::string(kItemPrefixes[static_cast<size_t>(block.kind)]) + block.id}, {"status", status}};
  if (block.kind == Block::Kind::call) {
    item.update({{"type", "function_call"}, {"call_id", block.id}, {"name", block.name}, {"arguments", block.text}});
    return item;
  }
  if (block.kind == Block::Kind::text) item.update({{"type", "message"}, {"role", "assistant"}});
  if (block.kind == Block::Kind::reasoning) item.update({{"type", "reasoning"}, {"summary", JsonTree::array()}});
  item["content"] = status == "in_progress" ? JsonTree::array() : JsonTree::array({part_json(block)});
  return item;
}

std::string ResponsesReply::start_events(const Generation& /*first_piece*/) {
  const std::string created = event("created", {{"response", response_}});
  return created + event("in_progress", {{"response", response_}});
}

std::string ResponsesReply::block_start_events() {
  const Block& block = blocks_.back();
  std::string events = block_event("output_item.added", {{"item", item_json(block, "in_progress")}});
  if (block.kind != Block::Kind::call) events += block_event("content_part.added", {{"part", part_json(block)}});
  return events;
}

std::string ResponsesReply::delta_events(const std::string& text, std::span<const Logprobs> logprobs) {
  const Block::Kind kind = blocks_.back().kind;
  JsonTree members = {{"delta", text}};
  if (kind == Block::Kind::text) members["logprobs"] = logprob_list(logprobs);
  return block_event(fmt::format("{}.delta", kDeltaNames[static_cast<size_t>(kind)]), std::move(members));
}

std::string ResponsesReply::block_end_events(bool is_cut_short) {
  const Block& block = blocks_.back();
  const bool is_call = block.kind == Block::Kind::call;
  JsonTree members = {{is_call ? "arguments" : "text", block.text}};
  if (is_call) members["name"] = block.name;
  if (block.kind == Block::Kind::text) members["logprobs"] = logprob_list(block.logprobs);
  std::string events =
      block_event(fmt::format("{}.done", kDeltaNames[static_cast<size_t>(block.kind)]), std::move(members));
  if (!is_call) events += block_event("content_part.done", {{"part", part_json(block)}});
  return events +
         block_event("output_item.done", {{"item", item_json(block, is_cut_short ? "incomplete" : "completed")}});
}

std::string ResponsesReply::end_events(const Generation& answer) {
  return event(answer.finish_reason == FinishReason::length ? "incomplete" : "completed",
               {{"response", whole_json(answer)}});
}

JsonTree ResponsesReply::whole_json(const Generation& answer) {
  const bool is_cut_short = answer.finish_reason == FinishReason::length;
  JsonTree response = response_;
  response["status"] = is_cut_short ? "incomplete" : "completed";
  if (is_cut_short) response["incomplete_details"] = {{"reason", "max_output_tokens"}};
  for (const Block& block : blocks_)
    response["output"].push_back(
        item_json(block, is_cut_short && &block == &blocks_.back() ? "incomplete" : "completed"));
  response["usage"] = {{"input_tokens", answer.prompt_tokens},
                       {"input_tokens_details", {{"cached_tokens", answer.cached_tokens}, {"cache_write_tokens", 0}}},
                       {"output_tokens", answer.token_ids.size()},
                       {"output_tokens_details", {{"reasoning_tokens", answer.reasoning_tokens}}},
                       {"total_tokens", answer.prompt_tokens + std::ssize(answer.token_ids)}};
  return response;
}

std::string ResponsesReply::failure_event(const ApiError& error) {
  JsonTree response = response_;
  response.update({{"status", "failed"}, {"error", {{"code", "server_error"}, {"message", error.what()}}}});
  return event("failed", {{"response", response}});
}

}  // namespace nybble::server
