// /v1/messages and /v1/messages/count_tokens
#include "answers/tool_messages.h"
#include "server/anthropic_reply.h"
#include "server/conversation.h"
#include "server/routes.h"
#include "server/served_model.h"

namespace nybble::server {
namespace {

// Neighbouring messages of one role are one turn.
void add_turn_text(const std::string& role, const std::string& text, Conversation& conversation) {
  JsonTree& messages = conversation.messages;
  if (messages.empty() || messages.back()["role"] != role)
    return messages.push_back({{"role", role}, {"content", text}});
  JsonTree& content = messages.back()["content"];
  if (content.is_array()) return content.push_back({{"type", "text"}, {"text", text}});
  answers::append_content(messages.back(), content.get_ref<std::string&>().empty() ? text : '\n' + text);
}

void add_turn_image(const Field& source, Conversation& conversation) {
  source.at("type").one_of({"base64"});
  JsonTree& messages = conversation.messages;
  if (messages.empty() || messages.back()["role"] != "user")
    messages.push_back({{"role", "user"}, {"content", JsonTree::array()}});
  JsonTree& content = messages.back()["content"];
  if (content.is_string()) content = JsonTree::array({{{"type", "text"}, {"text", content}}});
  content.push_back(image_part("data:;base64," + source.at("data").text()));
}

void read_block(const std::string& role, const Field& block, Conversation& conversation) {
  const Field given = block.at("type");
  const std::string& type = role == "assistant" ? given.one_of({"text", "tool_use", "thinking", "redacted_thinking"})
                                                : given.one_of({"text", "image", "tool_result"});
  if (type == "image") add_turn_image(block.at("source"), conversation);
  if (type == "text") add_turn_text(role, block.at("text").text(), conversation);
  if (type == "thinking") conversation.assistant_message()["reasoning_content"] = block.at("thinking").text();
  if (type == "tool_use")
    conversation.add_call(block.at("id").text(), block.at("name").text(), block.at("input").object());
  if (type != "tool_result") return;
  const std::optional<Field> content = block.find("content");
  conversation.add_result(block.at("tool_use_id").text(), content ? text_content(*content) : "");
  if (block.flag_or("is_error", false))
    conversation.messages.back()["content"].get_ref<std::string&>().insert(0, "Error: ");
}

void read_turn(const std::string& role, const Field& content, Conversation& conversation) {
  if (content.is_text()) return add_turn_text(role, content.text(), conversation);
  for (const Field& block : content.items()) read_block(role, block, conversation);
}

void read_anthropic_tools(const Field& body, Conversation& conversation) {
  const std::optional<Field> tools = body.find("tools");
  for (const Field& tool : tools ? tools->items() : std::vector<Field>()) {
    tool.require_default("type", "custom");
    conversation.add_tool(tool, "input_schema");
  }
  const std::optional<Field> choice = body.find("tool_choice");
  if (!choice) return;
  const std::string& type = choice->at("type").one_of({"auto", "any", "tool", "none"});
  conversation.options.tool_choice = type == "any" ? "required" : type;
  conversation.options.parallel_tool_calls = !choice->flag_or("disable_parallel_tool_use", false);
  if (type == "tool") conversation.require_call_of(choice->at("name").text());
}

// Agents send this, mostly to say that nothing should be dropped.
void refuse_context_edits(const Field& body) {
  const std::optional<Field> management = body.find("context_management");
  if (!management) return;
  for (const Field& edit : management->at("edits").items()) edit.at("keep").one_of({"all"});
}

generate::Prompt read_messages(const ApiRequest& request, const Field& body, GenerateOptions& options) {
  // Here thinking is off unless it is asked for.
  Conversation conversation = {.variables = {{"enable_thinking", false}}};
  if (const auto system = body.find("system")) read_turn("system", *system, conversation);
  const std::vector<Field> messages = body.at("messages").items();
  if (messages.empty()) body.at("messages").refuse("is empty. Give at least one message.");
  for (const Field& message : messages)
    read_turn(message.at("role").one_of({"user", "assistant", "system"}), message.at("content"), conversation);
  read_anthropic_tools(body, conversation);
  if (const auto config = body.find("output_config")) {
    if (const auto effort = config->find("effort")) conversation.set_effort(*effort);
    if (const auto format = config->find("format")) options.json_schema = json_text(format->at("schema").json());
    config->refuse_others();
  }
  if (const auto thinking = body.find("thinking")) {
    conversation.variables["enable_thinking"] =
        thinking->at("type").one_of({"enabled", "adaptive", "disabled"}) != "disabled";
    if (const auto budget = thinking->find("budget_tokens")) options.reasoning_budget = budget->integer(0);
  }
  conversation.read_variables(body);
  refuse_context_edits(body);
  body.refuse_others(
      {"metadata", "cache_control", "service_tier", "speed", "inference_geo", "user_profile_id", "workspace_id"});
  return conversation.prompt(request.model->generator().prompter());
}

}  // namespace

void answer_messages(const RequestPointer& request, const Field& body) {
  GenerationOrder order = {.options = sampling_options(body), .is_streamed = body.flag_or("stream", false)};
  const int64_t most_tokens = order.options.max_tokens.emplace(body.at("max_tokens").integer(1));
  if (const auto stops = body.find("stop_sequences")) order.options.stop = stop_strings(*stops);
  order.prompts = {read_messages(*request, body, order.options)};
  start_generation(request, std::move(order), std::make_unique<AnthropicReply>(request->model_name, most_tokens));
}

void count_message_tokens(const RequestPointer& request, const Field& body) {
  GenerateOptions unused = sampling_options(body);
  for (const char* key : {"max_tokens", "stop_sequences", "stream"}) body.find(key);
  request->respond({{"input_tokens", read_messages(*request, body, unused).tokens.size()}});
}

}  // namespace nybble::server
