#include "text/chat_template.h"

#include "base/error.h"
#include "formats/text.h"
#include "text/chat_content.h"
#include "text/chat_files.h"
#include "text/chat_inputs.h"
#include "text/jinja/interpreter.h"

namespace nybble::text {
namespace {

jinja::Block parse_template(const TemplateSource& source) {
  return in_context(source.name, [&] { return jinja::parse(source.text); });
}

// The usual limits are for the template's own work; a long conversation earns it more.
jinja::Limits limits_for(const Conversation& conversation) {
  const auto size =
      std::ssize(conversation.messages) + std::ssize(conversation.tools) + std::ssize(conversation.variables);
  jinja::Limits limits;
  limits.steps += 64 * size;
  limits.bytes += 16 * size;
  return limits;
}

}  // namespace

struct ChatTemplate::Parts {
  std::string model_name;
  ChatFiles files;
  jinja::Block usual;
};

std::optional<ChatTemplate> ChatTemplate::load(const ModelSource& source) {
  Parts parts{source.name, read_chat_files(source)};
  if (!parts.files.usual && !parts.files.for_tools) return std::nullopt;
  if (parts.files.usual) parts.usual = parse_template(*parts.files.usual);
  return ChatTemplate(std::make_shared<const Parts>(std::move(parts)));
}

MarkedText ChatTemplate::render(const Conversation& conversation) const {
  using jinja::Value;
  const ChatFiles& files = parts_->files;
  jinja::Dict inputs = template_inputs(conversation);
  for (const auto& [name, spelling] : files.special_tokens) {
    if (inputs.find(Value::string(name)) == nullptr) inputs.set(Value::string(name), Value::string(spelling));
  }
  const Value given = *inputs.find(Value::string("messages"));
  const auto run = [&](const TemplateSource& source, const jinja::Block& root) {
    return render_any_content(given, [&](const Value& messages) {
      inputs.set(Value::string("messages"), messages);
      return in_context(source.name,
                        [&] { return jinja::Interpreter::render(root, inputs, limits_for(conversation)); });
    });
  };
  // Parsed only now, so that a fault in it does not stop conversations without tools.
  if (files.for_tools && !inputs.find(Value::string("tools"))->is(jinja::Kind::none))
    return run(*files.for_tools, parse_template(*files.for_tools));
  if (!files.usual) fail("{}: its only chat template is for tool use. Give it tools.", parts_->model_name);
  return run(*files.usual, parts_->usual);
}

bool ChatTemplate::mentions(std::string_view text) const {
  const auto has_it = [&](const std::optional<TemplateSource>& source) {
    return source && contains(source->text, text);
  };
  return has_it(parts_->files.usual) || has_it(parts_->files.for_tools);
}

}  // namespace nybble::text
