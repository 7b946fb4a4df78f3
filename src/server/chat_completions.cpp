// /v1/chat/completions
#include "generate/logprobs.h"
#include "server/openai_fields.h"
#include "server/routes.h"
#include "server/served_model.h"

namespace nybble::server {
namespace {

void read_chat_message(const Field& message, Conversation& conversation) {
  const std::string& role = message.at("role").one_of({"system", "developer", "user", "assistant", "tool"});
  const std::optional<Field> content = role == "assistant" ? message.find("content") : message.at("content");
  if (role == "tool") {
    conversation.add_result(message.text_or("tool_call_id", ""), text_content(content.value()));
  } else {
    conversation.messages.push_back(
        {{"role", role}, {"content", content ? text_content(*content, role == "user") : ""}});
  }
  if (const auto name = message.find("name")) conversation.messages.back()["name"] = name->text();
  if (role == "assistant") {
    for (const char* key : {"reasoning", "reasoning_content"}) {
      if (const auto reasoning = message.find(key))
        conversation.messages.back()["reasoning_content"] = reasoning->text();
    }
    const std::optional<Field> calls = message.find("tool_calls");
    for (const Field& call : calls ? calls->items() : std::vector<Field>()) {
      const Field function = call.at("function");
      conversation.add_call(call.text_or("id", ""), function.at("name").text(), function.at("arguments").json());
    }
  }
  message.refuse_others({"refusal", "annotations", "parsed", "cache_control", "id", "prefix"});
}

Conversation read_chat(const Field& body) {
  Conversation conversation;
  for (const Field& message : body.at("messages").items()) read_chat_message(message, conversation);
  const std::optional<Field> tools = body.find("tools");
  for (const Field& tool : tools ? tools->items() : std::vector<Field>()) {
    tool.at("type").one_of({"function"});
    conversation.add_tool(tool.at("function"), "parameters");
  }
  read_tool_choice(body, conversation);
  if (const auto effort = body.find("reasoning_effort")) conversation.set_effort(*effort);
  conversation.read_variables(body);
  if (const auto flag = body.find("continue_final_message")) conversation.continues = flag->flag();
  if (const auto flag = body.find("add_generation_prompt"); flag && !conversation.continues)
    conversation.continues = !flag->flag();
  return conversation;
}

JsonTree first_part_json(const ToolCall& call) {
  return {
      {"id", new_call_id()}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

class ChatReply : public CompletionReply {
 public:
  ChatReply(const ApiRequest& request, const Field& body, const GenerationOrder& order)
      : CompletionReply(request, body, order.choices, "chatcmpl-", "chat.completion", "chat.completion.chunk"),
        has_logprobs_(order.options.logprobs),
        streams_(order.choices) {}

 private:
  struct StreamState {
    bool has_begun = false;
    bool has_calls = false;
  };

  static std::string_view reason_for(const Generation& last, bool has_calls) {
    return waits_for_tools(last, has_calls) ? "tool_calls" : name_of(last.finish_reason);
  }

  JsonTree logprobs_of(const Generation& generation) const {
    if (!has_logprobs_) return nullptr;
    JsonTree tokens = JsonTree::array();
    for (const Logprobs& logprobs : generation.logprobs) tokens.push_back(logprobs_json(logprobs, tokenizer_));
    return {{"content", std::move(tokens)}, {"refusal", nullptr}};
  }

  JsonTree whole_choice(int64_t index, const Generation& answer) override {
    const bool has_calls = !answer.tool_calls.empty();
    JsonTree message = {{"role", "assistant"}, {"content", answer.content}, {"refusal", nullptr}};
    if (has_calls && answer.content.empty()) message["content"] = nullptr;
    if (!answer.reasoning.empty()) message["reasoning_content"] = answer.reasoning;
    for (const ToolCall& call : answer.tool_calls) message["tool_calls"].push_back(first_part_json(call));
    return {{"index", index},
            {"message", std::move(message)},
            {"logprobs", logprobs_of(answer)},
            {"finish_reason", reason_for(answer, has_calls)}};
  }

  std::vector<JsonTree> chunk_choices(int64_t index, const Generation& piece) override {
    std::vector<JsonTree> chunks;
    const auto add = [&](JsonTree delta, JsonTree logprobs, JsonTree reason) {
      chunks.push_back({{"index", index},
                        {"delta", std::move(delta)},
                        {"logprobs", std::move(logprobs)},
                        {"finish_reason", std::move(reason)}});
    };
    StreamState& stream = streams_[index];
    if (!std::exchange(stream.has_begun, true)) add({{"role", "assistant"}, {"content", ""}}, nullptr, nullptr);
    JsonTree delta = JsonTree::object();
    if (!piece.reasoning.empty()) delta["reasoning_content"] = piece.reasoning;
    if (!piece.content.empty()) delta["content"] = piece.content;
    for (const ToolCall& part : piece.tool_calls) {
      JsonTree call =
          part.name.empty() ? JsonTree{{"function", {{"arguments", part.arguments}}}} : first_part_json(part);
      call["index"] = part.index;
      delta["tool_calls"].push_back(std::move(call));
      stream.has_calls = true;
    }
    if (!delta.empty() || !piece.logprobs.empty()) add(std::move(delta), logprobs_of(piece), nullptr);
    if (piece.finish_reason != FinishReason::none)
      add(JsonTree::object(), nullptr, reason_for(piece, stream.has_calls));
    return chunks;
  }

  bool has_logprobs_;
  std::vector<StreamState> streams_;
};

}  // namespace

void answer_chat_completions(const RequestPointer& request, const Field& body) {
  GenerationOrder order = completion_order(body);
  if (body.flag_or("logprobs", false)) order.options.logprobs = 0;
  if (const auto count = body.find("top_logprobs"); count && count->integer(0, generate::kMostLogprobs) > 0) {
    if (!order.options.logprobs) count->refuse("needs 'logprobs' to be true.");
    order.options.logprobs = count->integer(0);
  }
  body.require_default("modalities", {"text"});
  body.require_default("verbosity", "medium");
  Conversation conversation = read_chat(body);
  refuse_other_openai_fields(body);
  order.prompts = {conversation.prompt(request->model->generator().prompter())};
  auto reply = std::make_unique<ChatReply>(*request, body, order);
  start_generation(request, std::move(order), std::move(reply));
}

}  // namespace nybble::server
