#include "generate/prompter.h"

#include <algorithm>

#include "base/error.h"
#include "formats/json.h"
#include "formats/text.h"
#include "text/utf8_stream.h"

namespace nybble::generate {
namespace {

// JSON holds only UTF-8, so other bytes become U+FFFD.
std::string json_string(std::string_view bytes) {
  text::Utf8Stream stream;
  std::string characters = stream.push(bytes);
  characters += stream.finish();
  std::string json = "\"";
  for (const char byte : characters) {
    if (byte == '"' || byte == '\\' || static_cast<uint8_t>(byte) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      json += byte;
    }
  }
  return json + '"';
}

// The members are spliced in as text, since the template sees their order and the spelling of their numbers.
std::string message_json(const Message& message) {
  std::string json =
      fmt::format(R"({{"role": {}, "content": {})", json_string(message.role), json_string(message.content));
  if (message.extra.empty()) return json + '}';
  const std::string extra = as_utf8(message.extra);
  const Json members = Json::parse({"Message::extra", std::as_bytes(std::span(extra))});
  if (!members.is_object()) members.refuse("an object");
  return json + (members.members().empty() ? "}" : ", " + extra.substr(extra.find('{') + 1));
}

bool has_tools(const TemplateOptions& options) {
  if (options.tools.empty()) return false;
  const Json tools = Json::parse({"the tools", std::as_bytes(std::span(options.tools))});
  return tools.is_array() && !tools.items().empty();
}

bool is_same_without_tools(const text::ChatTemplate& chat_template, text::Conversation conversation,
                           std::string_view rendered) {
  conversation.tools = "null";
  try {
    return chat_template.render(conversation).text == rendered;
  } catch (const Error&) {
    return false;
  }
}

[[noreturn]] void refuse_dropped_tools(std::string_view model_name) {
  fail(
      "{}: its chat template drops the tools, so the model would never see them. Describe them in a message instead, "
      "or use a model that was trained to call tools.",
      model_name);
}

}  // namespace

void Prompt::check_first_token(TokenId token, std::string_view model_name) const {
  if (!required_openings.empty() && std::ranges::count(required_openings, token) == 0) refuse_dropped_tools(model_name);
}

Prompter::Prompter(ModelSource source) : source_(std::move(source)), tokenizer_(text::Tokenizer::load(source_)) {}

const text::ChatTemplate& Prompter::chat_template() const {
  std::unique_lock lock(template_mutex_);
  if (template_) return *template_;
  // It may have to be downloaded, and nothing can interrupt a thread that holds the mutex.
  lock.unlock();
  std::optional<text::ChatTemplate> loaded = text::ChatTemplate::load(source_);
  if (!loaded) {
    fail("{}: it has no chat template, so it was probably not trained to chat. Use generate, or an instruct model.",
         source_.name);
  }
  lock.lock();
  if (template_) return *template_;
  markers_ = find_markers(tokenizer_, *loaded);
  return template_.emplace(*std::move(loaded));
}

Prompt Prompter::prompt_for(std::string_view text) const {
  std::vector<TokenId> tokens = tokenizer_.encode(text, {.add_special = false});
  const std::span<const TokenId> prefix = tokenizer_.prefix();
  const bool spells_prefix = tokens.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), tokens.begin());
  if (!spells_prefix) tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
  return prompt_for(std::move(tokens));
}

Prompt Prompter::prompt_for(std::vector<TokenId> tokens) const {
  const bool has_no_text = std::ranges::all_of(tokens, [&](TokenId token) { return tokenizer_.is_special(token); });
  return {std::move(tokens), has_no_text};
}

RenderedChat Prompter::render(std::string messages_json, const TemplateOptions& options) const {
  text::Conversation conversation = {std::move(messages_json)};
  if (!options.tools.empty()) conversation.tools = options.tools;
  if (!options.variables.empty()) conversation.variables = options.variables;
  text::MarkedText marked = chat_template().render(conversation);
  Prompt prompt = {.ends_before_text = true};
  prompt.tokens = tokenizer_.encode(marked.text, {.add_special = false, .literal = marked.literal});
  prompt.markers = markers_.all;
  const bool drops_tools =
      has_tools(options) && is_same_without_tools(chat_template(), std::move(conversation), marked.text);
  return {std::move(marked.text), std::move(prompt), drops_tools};
}

Prompt Prompter::prompt_for_chat(std::string messages_json, const TemplateOptions& options) const {
  RenderedChat chat = render(std::move(messages_json), options);
  if (chat.drops_tools) {
    if (markers_.of_calls.empty()) refuse_dropped_tools(source_.name);
    chat.prompt.required_openings = markers_.of_calls;
  }
  return std::move(chat.prompt);
}

std::string Prompter::json_of(std::span<const Message> messages) const {
  if (messages.empty()) fail("{}: there are no messages to answer. Give at least one.", source_.name);
  std::string json;
  for (const Message& message : messages) json += (json.empty() ? "[" : ", ") + message_json(message);
  return json + ']';
}

}  // namespace nybble::generate
