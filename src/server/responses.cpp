// /v1/responses. Nothing is stored, so each request holds its whole conversation.
#include "answers/tool_messages.h"
#include "generate/logprobs.h"
#include "server/openai_fields.h"
#include "server/responses_reply.h"
#include "server/routes.h"
#include "server/served_model.h"

namespace nybble::server {
namespace {

void read_input_item(const Field& item, Conversation& conversation) {
  const std::optional<Field> given = item.find("type");
  const std::string type =
      given ? given->one_of({"message", "function_call", "function_call_output", "reasoning"}) : "message";
  if (type == "function_call")
    return conversation.add_call(item.at("call_id").text(), item.at("name").text(), item.at("arguments").text());
  if (type == "function_call_output")
    return conversation.add_result(item.at("call_id").text(), text_content(item.at("output")));
  if (type == "reasoning") {
    std::string text;
    const std::optional<Field> parts = item.find("content");
    for (const Field& part : parts ? parts->items() : std::vector<Field>()) text += part.at("text").text();
    if (!text.empty()) conversation.assistant_message()["reasoning_content"] = text;
    return;
  }
  const std::string& role = item.at("role").one_of({"system", "developer", "user", "assistant"});
  JsonTree message = {{"role", role}, {"content", text_content(item.at("content"), role == "user")}};
  if (role == "assistant")
    return answers::append_content(conversation.assistant_message(), answers::content_text(message));
  conversation.messages.push_back(std::move(message));
}

Conversation read_response_input(const Field& body) {
  Conversation conversation;
  if (const auto text = body.find("instructions"))
    conversation.messages.push_back({{"role", "system"}, {"content", text->text()}});
  if (const Field input = body.at("input"); input.is_text()) {
    conversation.messages.push_back({{"role", "user"}, {"content", input.text()}});
  } else {
    for (const Field& item : input.items()) read_input_item(item, conversation);
  }
  const std::optional<Field> tools = body.find("tools");
  for (const Field& tool : tools ? tools->items() : std::vector<Field>()) {
    tool.at("type").one_of({"function"});
    conversation.add_tool(tool, "parameters");
  }
  read_tool_choice(body, conversation);
  if (const auto reasoning = body.find("reasoning")) {
    if (const auto effort = reasoning->find("effort")) conversation.set_effort(*effort);
    reasoning->refuse_others({"summary", "generate_summary"});
  }
  conversation.read_variables(body);
  return conversation;
}

}  // namespace

void answer_responses(const RequestPointer& request, const Field& body) {
  GenerationOrder order = {.options = sampling_options(body), .is_streamed = body.flag_or("stream", false)};
  if (const auto value = body.find("max_output_tokens")) order.options.max_tokens = value->integer(1);
  if (const auto text = body.find("text")) {
    if (const auto format = text->find("format")) read_format(*format, "", order.options);
    text->require_default("verbosity", "medium");
    text->refuse_others();
  }
  // All else that can be included belongs to hosted tools, or to reasoning that is hidden.
  if (const auto parts = body.find("include");
      parts && std::ranges::count(parts->texts(), "message.output_text.logprobs") != 0)
    order.options.logprobs = 0;
  if (const auto count = body.find("top_logprobs"); count && count->integer(0, generate::kMostLogprobs) > 0)
    order.options.logprobs = count->integer(0);
  for (const char* key : {"previous_response_id", "conversation"}) {
    if (const auto stored = body.find(key))
      stored->refuse("is not supported, since nothing is stored. Send the whole conversation in 'input'.");
  }
  body.require_default("truncation", "disabled");
  Conversation conversation = read_response_input(body);
  refuse_other_openai_fields(body);
  order.prompts = {conversation.prompt(request->model->generator().prompter())};
  start_generation(request, std::move(order), std::make_unique<ResponsesReply>(*request, body));
}

}  // namespace nybble::server
