#include <fmt/format.h>

#include "commands.h"
#include "console.h"
#include "formats/json.h"
#include "generate/prompter.h"
#include "tasks/text_lines.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

// These give a file's own text, which keeps the order of keys. It is parsed here only so that errors name the file.
std::string read_messages(const Blob& file) {
  const Json list = Json::parse(file);
  if (!list.is_array() || list.items().empty()) list.refuse("a list of one or more messages");
  for (const Json& message : list.items()) {
    if (!message.is_object()) message.refuse(R"(an object, such as {"role": "user", "content": "Hello"})");
    message.get<std::string>("role");
  }
  return read_text(file);
}

std::string read_tools(const Blob& file) {
  const Json list = Json::parse(file);
  if (!list.is_array()) list.refuse("a list of tools");
  for (const Json& tool : list.items()) {
    if (!tool.is_object()) tool.refuse("an object that describes a tool");
  }
  return read_text(file);
}

void render_messages(const Request& request) {
  const std::string messages = load_messages(request);
  const TemplateOptions options = load_template_options(request);
  const generate::RenderedChat chat = generate::Prompter(open_source(request, false)).render(messages, options);
  if (chat.drops_tools) print_note("the template drops the tools, so `chat` would refuse them without --tool-choice.");
  if (request.json) return print_json({{"text", chat.text}, {"ids", chat.prompt.tokens}});
  stream_text(chat.text);
  if (streams_to_terminal() && !chat.text.ends_with('\n')) stream_text("\n");
}

}  // namespace

std::string load_messages(const Request& request) { return read_messages(map_file(request.messages)); }

TemplateOptions load_template_options(const Request& request) {
  TemplateOptions options = {.variables = request.template_variables, .tool_choice = request.tool_choice};
  if (!request.tools.empty()) options.tools = read_tools(map_file(request.tools));
  if (!options.variables.empty()) {
    const Json variables = Json::parse({"--template-vars", std::as_bytes(std::span(options.variables))});
    if (!variables.is_object()) variables.refuse("an object");
  }
  return options;
}

void tokenize(const Request& request) {
  if (!request.messages.empty()) return render_messages(request);
  const Blob file = request.prompt ? Blob{"-p", std::as_bytes(std::span(*request.prompt))} : map_file(request.file);
  const std::vector<TokenId> ids =
      text::Tokenizer::load(open_source(request, false)).encode(file.text(), {.add_special = !request.no_special});
  // There may be millions, which a JsonObject would hold and print slowly.
  if (request.json) return fmt::print("{{\"ids\": [{}]}}\n", fmt::join(ids, ", "));
  fmt::print("{}\n", fmt::join(ids, " "));
}

}  // namespace nybble::cli
