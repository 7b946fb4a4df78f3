// What the three chat APIs have in common.
#pragma once

#include "server/generation_job.h"

namespace nybble::server {

// A chat, in the form of OpenAI's chat completions.
struct Conversation {
  JsonTree messages = JsonTree::array();
  JsonTree tools = JsonTree::array();
  JsonTree variables = JsonTree::object();
  TemplateOptions options = {.tool_choice = "auto"};
  std::optional<bool> continues = {};  // By default, a last message that is the assistant's text is continued.

  // The message that an assistant's next part belongs to.
  JsonTree& assistant_message();
  void add_call(const std::string& id, const std::string& name, JsonTree arguments);
  void add_result(const std::string& call_id, JsonTree content);
  void add_tool(const Field& tool, std::string_view schema_key);
  void require_call_of(const std::string& name);
  void set_effort(const Field& effort);
  // `chat_template_kwargs`.
  void read_variables(const Field& body);

  generate::Prompt prompt(const generate::Prompter& prompter);
};

// A string, or a list of parts with text, as one string or a list of {"type": "text", "text": …}.
// With `may_have_images`, a part may also be one of OpenAI's images.
JsonTree text_content(const Field& content, bool may_have_images = false);
JsonTree image_part(const std::string& url);

// The fields that all the APIs spell alike, with those that nybble adds.
GenerateOptions sampling_options(const Field& body);
std::vector<std::string> stop_strings(const Field& stops);

}  // namespace nybble::server
