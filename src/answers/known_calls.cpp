#include "answers/known_calls.h"

namespace nybble::answers {
namespace {

constexpr const char* kBeforeName = R"({"name": ")";
constexpr const char* kAfterName = R"(", "arguments": )";

CallFormat tagged_objects(const std::string& opening, const std::string& closing) {
  return {opening + kBeforeName, '}' + closing + '\n' + opening + kBeforeName, '}' + closing, {kAfterName}};
}

CallFormat json_list(const std::string& opening, const std::string& closing) {
  return {opening + '[' + kBeforeName, std::string("}, ") + kBeforeName, "}]" + closing, {kAfterName}};
}

CallFormat python_calls(const std::string& opening, const std::string& between, const std::string& closing) {
  return {.opening = opening,
          .between = ')' + between,
          .closing = ')' + closing,
          .arguments = {{"(", "(", ", ", {{"=\"", "\""}, {"='", "'"}}, "=", ""}},
          .values = {.strings = {{}, {"'", "'"}}, .has_python_words = true}};
}

CallFormat by_tokens(const TemplateProbe& probe) {
  if (probe.knows("<|tool_call_start|>")) return python_calls("<|tool_call_start|>[", ", ", "]<|tool_call_end|>");
  if (probe.knows("<function_calls>")) return python_calls("<function_calls>", "\n", "</function_calls>");
  if (probe.knows("<|/tool_call|>")) return json_list("<|tool_call|>", "<|/tool_call|>");
  if (probe.knows("<|tool_call|>")) return json_list("<|tool_call|>", "");
  return tagged_objects("<tool_call>\n", "\n</tool_call>");
}

// gpt-oss names the tool after the channel, and its template before.
void add_harmony(AnswerFormat& format) {
  for (const std::string channel : {"<|channel|>commentary", "<|channel|>analysis"}) {
    format.calls.push_back({.opening = channel + " to=functions.",
                            .before_json = {" <|constrain|>json<|message|>", "<|constrain|>json<|message|>",
                                            " json<|message|>", " code<|message|>", "<|message|>"},
                            .values = {.comma = ",", .colon = ":"},
                            .trigger = channel + " to="});
  }
  format.fillers.insert(format.fillers.end(), {"<|channel|>commentary<|message|>", "<|end|><|start|>assistant",
                                               "<|channel|>final <|constrain|>json<|message|>"});
}

}  // namespace

void add_known_calls(const TemplateProbe& probe, AnswerFormat& format) {
  if (format.content_opening == "<|channel|>final<|message|>") add_harmony(format);
  if (format.calls.empty()) format.calls.emplace_back(by_tokens(probe)).find_trigger();

  // Llama 3 may announce its bare JSON.
  if (format.calls.front().opening.starts_with('{') && probe.knows("<|python_tag|>")) {
    CallFormat announced = format.calls.front();
    announced.opening.insert(0, "<|python_tag|>");
    announced.find_trigger();
    format.calls.push_back(std::move(announced));
  }
}

}  // namespace nybble::answers
