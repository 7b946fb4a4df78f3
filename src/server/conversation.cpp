#include "server/conversation.h"

#include "answers/tool_messages.h"

namespace nybble::server {
namespace {

constexpr size_t kMostStops = 64;
constexpr size_t kLongestStop = 1024;

// Many templates name the tool beside its result, but clients give only the call's id.
void name_results(JsonTree& messages) {
  std::map<std::string, JsonTree> names;
  for (JsonTree& message : messages) {
    if (const JsonTree* calls = member_in(message, "tool_calls")) {
      for (const JsonTree& call : *calls) names[call.at("id")] = call.at("function").at("name");
    }
    const JsonTree* const id = member_in(message, "tool_call_id");
    if (id != nullptr && names.contains(*id) && !message.contains("name")) message["name"] = names.at(*id);
  }
}

}  // namespace

JsonTree& Conversation::assistant_message() {
  if (messages.empty() || messages.back()["role"] != "assistant")
    messages.push_back({{"role", "assistant"}, {"content", ""}});
  return messages.back();
}

void Conversation::add_call(const std::string& id, const std::string& name, JsonTree arguments) {
  assistant_message()["tool_calls"].push_back(
      {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", std::move(arguments)}}}});
}

void Conversation::add_result(const std::string& call_id, JsonTree content) {
  JsonTree message = {{"role", "tool"}, {"tool_call_id", call_id}, {"content", std::move(content)}};
  message["content"] = answers::content_text(message);
  messages.push_back(std::move(message));
}

void Conversation::add_tool(const Field& tool, std::string_view schema_key) {
  const std::optional<Field> schema = tool.find(schema_key);
  const JsonTree function = {
      {"name", tool.at("name").text()},
      {"description", tool.text_or("description", "")},
      {"parameters", schema ? schema->object() : JsonTree{{"type", "object"}, {"properties", JsonTree::object()}}}};
  tool.refuse_others({"strict", "cache_control", "eager_input_streaming", "output_schema"});
  tools.push_back({{"type", "function"}, {"function", function}});
}

void Conversation::require_call_of(const std::string& name) {
  options.tool_choice = "required";
  options.allowed_tools = {name};
  options.parallel_tool_calls = false;
}

void Conversation::set_effort(const Field& effort) {
  const std::string& level = effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  variables["enable_thinking"] = level != "none";
  // Templates know only these three.
  variables["reasoning_effort"] = level == "medium"                                       ? "medium"
                                  : level == "high" || level == "xhigh" || level == "max" ? "high"
                                                                                          : "low";
}

void Conversation::read_variables(const Field& body) {
  const std::optional<Field> given = body.find("chat_template_kwargs");
  if (!given) return;
  if (given->object().size() > 256) given->refuse("has more than 256 members. Give fewer.");
  variables.update(given->object());
}

generate::Prompt Conversation::prompt(const generate::Prompter& prompter) {
  if (messages.empty()) fail("there are no messages to answer. Give at least one.");
  name_results(messages);
  for (JsonTree& message : messages) {
    if (message["role"] == "developer") message["role"] = "system";
  }
  const JsonTree& last = messages.back();
  const bool ends_with_answer = last.at("role") == "assistant" && !last.contains("tool_calls");
  options.continue_final_message = continues.value_or(ends_with_answer);
  if (options.continue_final_message && ends_with_answer && messages.size() > 1 &&
      answers::content_text(last).empty()) {
    messages.erase(messages.size() - 1);
    options.continue_final_message = false;
  }
  if (!tools.empty()) options.tools = json_text(tools);
  options.variables = json_text(variables);
  return prompter.prompt_for_chat(json_text(messages), options);
}

JsonTree image_part(const std::string& url) { return {{"type", "image_url"}, {"image_url", url}}; }

JsonTree text_content(const Field& content, bool may_have_images) {
  if (content.is_text()) return content.text();
  if (!content.is_list()) content.refuse("must be a string, or a list of parts.");
  JsonTree parts = JsonTree::array();
  for (const Field& part : content.items()) {
    if (const std::string& type = part.at("type").text();
        may_have_images && (type == "image_url" || type == "input_image")) {
      const Field image = part.at("image_url");
      parts.push_back(image_part((image.is_text() ? image : image.at("url")).text()));
      continue;
    }
    const bool is_refusal = part.at("type").one_of({"text", "input_text", "output_text", "refusal"}) == "refusal";
    parts.push_back({{"type", "text"}, {"text", part.at(is_refusal ? "refusal" : "text").text()}});
  }
  return parts.size() == 1 && parts[0]["type"] == "text" ? parts[0]["text"] : parts;
}

GenerateOptions sampling_options(const Field& body) {
  GenerateOptions options;
  if (const auto value = body.find("temperature")) options.temperature = value->real(0, 100);
  if (const auto value = body.find("top_p")) options.top_p = value->real(0, 1);
  if (const auto value = body.find("top_k")) options.top_k = std::max<int64_t>(value->integer(-1), 0);
  if (const auto value = body.find("min_p")) options.min_p = value->real(0, 1);
  if (const auto value = body.find("presence_penalty")) options.presence_penalty = value->real(-2, 2);
  if (const auto value = body.find("frequency_penalty")) options.frequency_penalty = value->real(-2, 2);
  for (const char* key : {"repeat_penalty", "repetition_penalty"}) {
    if (const auto value = body.find(key)) options.repetition_penalty = value->real(0.01, 100);
  }
  if (const auto value = body.find("seed"))
    options.seed = value->json().is_number_unsigned() ? value->json().get<uint64_t>() : value->integer(INT64_MIN + 1);
  if (const auto value = body.find("reasoning_budget")) options.reasoning_budget = value->integer(0);
  options.ignore_eos = body.flag_or("ignore_eos", false);
  options.regex = body.text_or("regex", "");
  return options;
}

std::vector<std::string> stop_strings(const Field& stops) {
  std::vector<std::string> all = stops.texts();
  std::erase(all, "");
  const auto is_long = [](const std::string& stop) { return stop.size() > kLongestStop; };
  if (all.size() > kMostStops || std::ranges::any_of(all, is_long))
    stops.refuse(fmt::format("may have up to {} strings of up to {} bytes.", kMostStops, kLongestStop));
  return all;
}

}  // namespace nybble::server
