#include "generate/prompter.h"

#include <algorithm>

#include "answers/answer_grammar.h"
#include "answers/tool_messages.h"
#include "base/error.h"
#include "formats/json.h"
#include "formats/text.h"
#include "text/utf8_stream.h"

namespace nybble::generate {
namespace {

// JSON holds only UTF-8, so other bytes become U+FFFD.
std::string json_string(std::string_view bytes) {
  text::Utf8Stream stream;
  const std::string characters = stream.push(bytes);
  return '"' + json_escaped(characters + stream.finish()) + '"';
}

// The members are spliced in as text, since the template sees their order and the spelling of their numbers.
std::string message_json(const Message& message) {
  std::string content = json_string(message.content);
  if (!message.images.empty()) {
    content = fmt::format(R"({{"type": "text", "text": {}}}])", content);
    for (size_t left = message.images.size(); left > 0; --left) content.insert(0, R"({"type": "image"}, )");
    content.insert(0, "[");
  }
  std::string json = fmt::format(R"({{"role": {}, "content": {})", json_string(message.role), content);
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
      "{}: its chat template drops the tools, so the model would never see them. Give a tool choice, and nybble "
      "describes them in a message, or use a model that was trained to call tools.",
      model_name);
}

// Marks where a message that is to be continued ends, whatever the template does with its white space.
constexpr std::string_view kContinueHere = "CONTINUE9061827354HERE";

std::string mark_final_message(JsonTree& messages) {
  const JsonTree* const role = messages.empty() ? nullptr : member_in(messages.back(), "role");
  if (role == nullptr || *role != "assistant")
    fail("only an assistant's message can be continued, and the last is not one. Add it.");
  std::string begun = answers::content_text(messages.back());
  answers::append_content(messages.back(), kContinueHere);
  return begun;
}

void cut_at_mark(text::MarkedText& marked) {
  const size_t end = marked.text.rfind(kContinueHere);
  if (end == std::string::npos) fail("the chat template does not show the last message, so it cannot be continued.");
  marked.text.resize(end);
  std::erase_if(marked.literal, [&](text::ByteRange range) { return range.begin >= end; });
  if (!marked.literal.empty()) marked.literal.back().end = std::min(marked.literal.back().end, end);
}

void choose_tools(const TemplateOptions& options, const JsonTree& descriptions, answers::AnswerRules& rules) {
  const std::string& choice = options.tool_choice;
  const bool is_named = !choice.empty() && choice != "auto" && choice != "required" && choice != "none";
  const std::vector<std::string> allowed = is_named ? std::vector{choice} : options.allowed_tools;
  std::vector<answers::Tool> tools = answers::tools_in(descriptions);
  for (const std::string& name : allowed) {
    if (std::ranges::count(tools, name, &answers::Tool::name) == 0)
      fail("the tool choice names '{:.60}', but there is no such tool. Name one of the tools.", printable(name));
  }
  std::erase_if(tools, [&](const answers::Tool& tool) {
    return !allowed.empty() && std::ranges::count(allowed, tool.name) == 0;
  });
  rules.must_call = is_named || choice == "required";
  rules.has_one_call = is_named || !options.parallel_tool_calls;
  if (rules.must_call && tools.empty()) fail("a tool call is required, but there are no tools. Give some.");
  if (!tools.empty()) rules.tools = std::make_shared<const std::vector<answers::Tool>>(std::move(tools));
}

}  // namespace

void Prompt::constrain(const GenerateOptions& options) {
  if (grammar) return;
  rules.has_structured_content = !options.json_schema.empty() || !options.regex.empty();
  grammar = answers::answer_grammar(rules, options.json_schema, options.regex);
}

void Prompt::check_first_token(TokenId token, std::string_view model_name) const {
  if (!required_openings.empty() && std::ranges::count(required_openings, token) == 0) refuse_dropped_tools(model_name);
}

Prompter::Prompter(ModelSource source) : source_(std::move(source)), tokenizer_(text::Tokenizer::load(source_)) {}

std::shared_ptr<const answers::AnswerFormat> Prompter::answer_format() const {
  const text::ChatTemplate& loaded = chat_template();
  std::unique_lock lock(template_mutex_);
  if (answer_format_) return answer_format_;
  lock.unlock();
  auto format =
      std::make_shared<const answers::AnswerFormat>(answers::AnswerFormat::derive({loaded, tokenizer_, end_tokens_}));
  lock.lock();
  return answer_format_ = std::move(format);
}

const grammar::TokenIndex& Prompter::token_index() const {
  const std::scoped_lock lock(index_mutex_);
  if (token_index_) return *token_index_;
  std::vector<std::string> spellings(tokenizer_.size());
  for (TokenId token = 0; token < tokenizer_.size(); ++token) {
    if (!tokenizer_.is_special(token)) spellings[token] = tokenizer_.bytes_of(token);
  }
  return token_index_.emplace(spellings);
}

bool Prompter::drops_first_space() const {
  const std::vector<TokenId> tokens = tokenizer_.encode("a a", {.add_special = false});
  return std::ranges::any_of(
      tokens, [&](TokenId token) { return tokenizer_.bytes_of(token, true) != tokenizer_.bytes_of(token); });
}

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

std::shared_ptr<const VisionProcessor> Prompter::vision_processor() const {
  std::unique_lock lock(template_mutex_);
  if (vision_processor_) return vision_processor_;
  lock.unlock();
  const auto spell = [&](int64_t id) {
    if (id < 0 || id >= tokenizer_.size())
      fail("its tokenizer lacks the image token {}. Take all its files from one revision.", id);
    return tokenizer_.bytes_of(static_cast<TokenId>(id));
  };
  auto loaded = in_context(source_.name, [&] { return std::make_shared<const VisionProcessor>(source_, spell); });
  lock.lock();
  return vision_processor_ = std::move(loaded);
}

Prompt Prompter::prompt_for(std::string_view text) const {
  if (decoder_start_) return prompt_for(tokenizer_.encode(text));
  std::vector<TokenId> tokens = tokenizer_.encode(text, {.add_special = false});
  const std::span<const TokenId> prefix = tokenizer_.prefix();
  const bool spells_prefix = tokens.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), tokens.begin());
  if (!spells_prefix) tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
  return prompt_for(std::move(tokens));
}

Prompt Prompter::prompt_for(std::vector<TokenId> tokens) const {
  if (decoder_start_) {
    const Tensor ids = Tensor::from(std::vector<int64_t>(tokens.begin(), tokens.end()), {1, std::ssize(tokens)});
    return {.tokens = {*decoder_start_},
            .ends_before_text = true,
            .encoding = std::make_shared<runtime::Encoding>(runtime::Encoding{ids})};
  }
  const bool has_no_text = std::ranges::all_of(tokens, [&](TokenId token) { return tokenizer_.is_special(token); });
  return {std::move(tokens), has_no_text};
}

RenderedChat Prompter::render(std::string messages_json, const TemplateOptions& options,
                              std::span<const Image* const> attached) const {
  const PromptImages images(messages_json, attached, options.image_tokens, [&] { return vision_processor(); });
  text::Conversation conversation = {.messages = std::move(messages_json), .has_images = !images.empty()};
  if (!options.tools.empty()) conversation.tools = options.tools;
  if (!options.variables.empty()) conversation.variables = options.variables;
  Prompt prompt = {.ends_before_text = !options.continue_final_message};
  if (options.continue_final_message) {
    JsonTree messages = read_json_tree(conversation.messages, "the messages");
    prompt.rules.begun = mark_final_message(messages);
    conversation.messages = json_text(messages);
    conversation.add_generation_prompt = false;
  }
  text::MarkedText marked = chat_template().render(conversation);
  const bool drops_tools =
      has_tools(options) && is_same_without_tools(chat_template(), std::move(conversation), marked.text);
  if (options.continue_final_message) cut_at_mark(marked);
  in_context(source_.name, [&] {
    images.expand_placeholders(marked);
    prompt.tokens = tokenizer_.encode(marked.text, {.add_special = false, .literal = marked.literal});
    prompt.images = images.place_among(prompt.tokens, tokenizer_);
  });
  prompt.markers = markers_.all;
  return {std::move(marked.text), std::move(prompt), drops_tools};
}

Prompt Prompter::prompt_for_chat(std::string messages_json, TemplateOptions options,
                                 std::span<const Image* const> attached) const {
  answers::AnswerRules rules = {answer_format()};
  if (options.tool_choice == "none") options.tools.clear();
  const JsonTree tools = has_tools(options) ? read_json_tree(options.tools, "the tools") : JsonTree::array();
  choose_tools(options, tools, rules);
  // Other messages go on as text, with their numbers spelled as they were.
  if (contains(messages_json, "\"tool")) {
    JsonTree messages = read_json_tree(messages_json, "the messages");
    if (messages.is_array() && answers::adapt_tool_messages(messages, *rules.format))
      messages_json = json_text(messages);
  }

  RenderedChat chat = render(messages_json, options, attached);
  if (chat.drops_tools && !options.tool_choice.empty()) {
    JsonTree messages = read_json_tree(messages_json, "the messages");
    answers::describe_tools(messages, tools, *rules.format);
    options.tools.clear();
    chat = render(json_text(messages), options, attached);
  } else if (chat.drops_tools) {
    if (markers_.of_calls.empty()) refuse_dropped_tools(source_.name);
    chat.prompt.required_openings = markers_.of_calls;
    rules.tools.reset();
  }
  const std::optional<std::string>& begun = chat.prompt.rules.begun;
  begun ? rules.follow_begun_answer(*begun) : rules.follow_prompt(chat.text);
  chat.prompt.rules = std::move(rules);
  return std::move(chat.prompt);
}

std::string Prompter::json_of(std::span<const Message> messages) const {
  if (messages.empty()) fail("{}: there are no messages to answer. Give at least one.", source_.name);
  std::string json;
  for (const Message& message : messages) json += (json.empty() ? "[" : ", ") + message_json(message);
  return json + ']';
}

}  // namespace nybble::generate
