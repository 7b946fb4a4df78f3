// The generate and chat commands.
#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "commands.h"
#include "console.h"
#include "formats/text.h"
#include "generate/chat.h"
#include "generate/stream.h"
#include "measure/timing.h"
#include "media/image.h"
#include "message_reader.h"
#include "tasks/text_lines.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

// A chat forgets old exchanges until an answer has this many tokens to itself, or a quarter of a smaller context.
constexpr int64_t kAnswerRoom = 1024;

struct Answer {
  Generation generation;
  double prefill_ms = 0;  // Up to the first token.
  double decode_ms = 0;
};

JsonObject logprobs_json(const Logprobs& token) {
  JsonObject likeliest = JsonObject::array();
  for (const auto& [id, logprob] : token.likeliest) likeliest.push_back({{"token_id", id}, {"logprob", logprob}});
  return {{"logprob", token.chosen.logprob}, {"likeliest", likeliest}};
}

// Arguments that were cut short stay text.
JsonObject call_json(const ToolCall& call) {
  const JsonObject arguments = JsonObject::parse(call.arguments, nullptr, /*allow_exceptions=*/false);
  return {{"name", call.name}, {"arguments", arguments.is_discarded() ? JsonObject(call.arguments) : arguments}};
}

JsonObject answer_json(const Answer& answer, bool is_chat) {
  const Generation& generation = answer.generation;
  JsonObject json = {{"text", generation.text},
                     {"token_ids", generation.token_ids},
                     {"finish_reason", name_of(generation.finish_reason)},
                     {"prompt_tokens", generation.prompt_tokens},
                     {"cached_tokens", generation.cached_tokens},
                     {"drafted_tokens", generation.drafted_tokens},
                     {"prefill_ms", answer.prefill_ms},
                     {"decode_ms", answer.decode_ms}};
  for (const Logprobs& token : generation.logprobs) json["logprobs"].push_back(logprobs_json(token));
  if (!is_chat) return json;
  json.update(
      {{"reasoning", generation.reasoning}, {"content", generation.content}, {"tool_calls", JsonObject::array()}});
  for (const ToolCall& call : generation.tool_calls) json["tool_calls"].push_back(call_json(call));
  return json;
}

void explain_early_end(const Generation& generation, const GenerateOptions& options, int64_t context) {
  const int64_t count = std::ssize(generation.token_ids);
  if (generation.finish_reason != FinishReason::length || count == options.max_tokens) return;
  if (generation.prompt_tokens + count == context || count + 1 == context) {
    print_note(fmt::format("the text ends here because the context of {} tokens is full.", context));
  } else {
    print_note("the text ends here at the model's own limit on its length; -n outranks that.");
  }
}

// Streams what `work` generates, unless JSON is wanted, until it ends or Ctrl-C is pressed.
Answer stream_answer(const Request& request, const generate::TextModel& model, bool ends_line,
                     FunctionRef<Generation(const GenerateOptions&)> work) {
  const Clock::time_point start = Clock::now();
  Answer answer;
  GenerateOptions options = request.generation;
  options.should_stop = is_interrupted;
  options.on_piece = [&](const Generation& piece) {
    if (answer.prefill_ms == 0) answer.prefill_ms = milliseconds_since(start);
    if (!request.json) stream_text(piece.text);
  };
  answer.generation = work(options);
  answer.decode_ms = milliseconds_since(start) - answer.prefill_ms;
  if (ends_line && !request.json) stream_text("\n");

  explain_early_end(answer.generation, options, model.model->context());
  return answer;
}

std::optional<std::string> given_prompt(const Request& request) {
  return request.file.empty() ? request.prompt : read_text(map_file(request.file));
}

std::vector<Image> given_images(const Request& request) {
  std::vector<Image> images;
  for (const std::filesystem::path& file : list_images(request.inputs)) images.push_back(Image::load(file));
  return images;
}

// Settings that these options leave unsupported should be reported before the weights download.
generate::TextSetup setup_for(const Request& request, const ModelSource& source) {
  generate::TextSetup setup(source);
  generate::check_generate_options(request.generation);
  setup.config.sampling_for(request.generation);
  return setup;
}

generate::TextModel load_text_model(const Request& request, const generate::TextSetup& setup,
                                    const ModelSource& source) {
  const auto open_draft = [&](const std::string& name) {
    Request of_draft = request;
    of_draft.model = name;
    return open_source(of_draft);
  };
  return {setup, compile_model(request, source), open_draft};
}

void finish_with(const Request& request, const Answer& answer, bool is_chat) {
  if (request.json) print_json(answer_json(answer, is_chat));
  end_if_interrupted();
}

// An error costs only the turn that it happened in.
void converse(const Request& request, const generate::TextModel& model, generate::Chat& chat,
              const std::vector<Image>& images) {
  const std::vector<Message> opening = chat.messages;
  const int64_t context = model.config.longest_text(request.generation, model.model->context());
  const int64_t room = std::min({kAnswerRoom, context / 4, request.generation.max_tokens.value_or(context)});
  JsonObject answers = JsonObject::array();
  int failures = 0;
  MessageReader reader;
  if (reader.is_interactive())
    fmt::print(stderr, "Ctrl-C stops an answer, /clear starts afresh, and Ctrl-D or /exit ends the chat.\n");
  while (const std::optional<std::string> line = reader.read()) {
    if (trimmed(*line) == "/exit") break;
    if (trimmed(*line) == "/clear") {
      chat.messages = opening;
      continue;
    }
    Message message = {"user", *line};
    if (chat.messages.size() == opening.size()) message.images = images;
    try {
      if (const int64_t forgotten = chat.make_room(message, room, context); forgotten > 0) {
        print_note(fmt::format("the context of {} tokens is nearly full, so the oldest {} forgotten.", context,
                               forgotten == 1 ? "exchange is" : fmt::format("{} exchanges are", forgotten)));
      }
      const auto send = [&](const GenerateOptions& options) { return chat.send(message, options); };
      answers.push_back(answer_json(stream_answer(request, model, true, send), /*is_chat=*/true));
      if (reader.is_interactive()) fmt::print(stderr, "\n");
    } catch (const Error& error) {
      fmt::print(stderr, "nybble: {}\n", error.what());
      answers.push_back({{"error", error.what()}});
      ++failures;
    }
  }

  if (request.json) {
    JsonObject messages = JsonObject::array();
    for (const Message& message : chat.messages)
      messages.push_back({{"role", message.role}, {"content", message.content}});
    print_json({{"answers", answers}, {"messages", messages}});
  }
  if (failures > 0 && !reader.is_interactive())
    fail("{} of the {} messages got no answer, for the reasons above.", failures, answers.size());
}

void answer_once(const Request& request, const ModelSource& source, const generate::TextSetup& setup,
                 generate::Prompt prompt) {
  prompt.constrain(request.generation);
  const generate::TextModel model = load_text_model(request, setup, source);
  const auto engine = std::make_shared<generate::Engine>(model);
  catch_interrupts();
  const auto work = [&](const GenerateOptions& options) { return generate::Stream(engine, prompt, options).finish(); };
  const bool is_chat = prompt.rules.format != nullptr;
  finish_with(request, stream_answer(request, model, is_chat || streams_to_terminal(), work), is_chat);
}

// A last message that is the assistant's text is continued.
void answer_messages(const Request& request, const std::optional<std::string>& question,
                     const std::vector<Image>& images, TemplateOptions options) {
  JsonTree messages = read_json_tree(load_messages(request), request.messages);
  if (question) {
    JsonTree parts(images.size(), JsonTree{{"type", "image"}});
    parts.push_back({{"type", "text"}, {"text", *question}});
    messages.push_back({{"role", "user"}, {"content", images.empty() ? JsonTree(*question) : parts}});
  }
  options.continue_final_message =
      messages.back()["role"] == "assistant" && messages.back().value("tool_calls", JsonTree()).empty();
  const ModelSource source = open_source(request);
  const generate::TextSetup setup = setup_for(request, source);
  answer_once(request, source, setup,
              setup.prompter->prompt_for_chat(json_text(messages), options, generate::addresses_of(images)));
}

}  // namespace

void generate(const Request& request) {
  const std::string text = given_prompt(request).value_or("");
  const ModelSource source = open_source(request);
  const generate::TextSetup setup = setup_for(request, source);
  answer_once(request, source, setup, setup.prompter->prompt_for(text));
}

void chat(const Request& request) {
  const std::optional<std::string> prompt = given_prompt(request);
  const std::vector<Image> images = given_images(request);
  TemplateOptions template_options = load_template_options(request);
  template_options.image_tokens = request.image_tokens.value_or(template_options.image_tokens);
  if (!request.messages.empty()) return answer_messages(request, prompt, images, template_options);
  const ModelSource source = open_source(request);
  const generate::TextSetup setup = setup_for(request, source);
  std::vector<Message> messages;
  if (request.system) messages.push_back({"system", *request.system});

  // A template that is missing, or that refuses the system prompt, should be reported before the weights download.
  std::vector<Message> trial = messages;
  trial.push_back(
      {.role = "user", .content = "Hello", .images = std::vector(images.empty() ? 0 : 1, Image::blank(1, 1))});
  TemplateOptions trial_options = template_options;
  trial_options.image_tokens = 1;
  setup.prompter->prompt_for_messages(trial, trial_options).constrain(request.generation);

  const generate::TextModel model = load_text_model(request, setup, source);
  generate::Chat conversation(std::make_shared<generate::Engine>(model), messages, template_options);
  catch_interrupts();
  if (!prompt) return converse(request, model, conversation, images);
  const auto send = [&](const GenerateOptions& options) {
    return conversation.send({.role = "user", .content = *prompt, .images = images}, options);
  };
  finish_with(request, stream_answer(request, model, true, send), /*is_chat=*/true);
}

}  // namespace nybble::cli
