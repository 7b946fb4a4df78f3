#include "serving.h"

#include <cstdlib>
#include <random>

#include "../answers/turn_templates.h"
#include "../support/sources.h"
#include "answers/answer_grammar.h"
#include "answers/answer_parser.h"
#include "grammar/matcher.h"
#include "hub/model_name.h"
#include "server/routes.h"
#include "server/served_model.h"

namespace nybble::fuzz {
namespace {

// So that nothing is generated.
class GoneClient : public server::Exchange {
 public:
  void respond(server::HttpResponse /*response*/) override {}
  void send_events(std::string /*events*/, bool /*is_last*/) override {}
  bool is_abandoned() const override { return true; }
};

const std::shared_ptr<server::ServedModel>& chat_model() {
  static const auto& model = *new auto(std::make_shared<server::ServedModel>(
      std::make_shared<const runtime::Model>(open_model_source(std::getenv("NYBBLE_FUZZ_MODEL")),
                                             Options{.threads = 1, .cache = CacheMode::off}),
      nullptr, 1, false));
  return model;
}

std::vector<answers::AnswerRules> rules_of_each_template() {
  const auto tools = std::make_shared<const std::vector<answers::Tool>>(answers::tools_in(JsonTree::parse(
      R"([{"name": "f", "parameters": {"properties": {"a": {"type": "string"}, "b": {}, "c": {"type": "array"}}}}, {"name": "ff"}])")));
  std::vector<answers::AnswerRules> all;
  for (const auto& [name, text] : answers::turn_templates()) {
    const auto chat = text::ChatTemplate::load(test::source_with({{"chat_template.jinja", text}}));
    const answers::TemplateProbe probe(chat.value(), chat_model()->generator().prompter().tokenizer(), {});
    all.push_back({.format = std::make_shared<const answers::AnswerFormat>(answers::AnswerFormat::derive(probe)),
                   .tools = tools});
    all.back().follow_prompt("");
  }
  return all;
}

std::vector<std::string> parts_of(const answers::AnswerRules& rules, std::string_view text, size_t piece_size) {
  answers::AnswerParser parser(rules);
  Generation whole;
  for (size_t at = 0; at <= text.size(); at += piece_size) {
    const bool is_last = at + piece_size > text.size();
    Generation piece = {.text = std::string(text.substr(at, piece_size)),
                        .finish_reason = is_last ? FinishReason::stop : FinishReason::none};
    parser.split(piece);
    answers::add_parts(piece, whole);
  }
  std::vector<std::string> parts = {whole.reasoning, whole.content};
  for (const ToolCall& call : whole.tool_calls) parts.insert(parts.end(), {call.name, call.arguments});
  return parts;
}

}  // namespace

void fuzz_request(std::string_view input) {
  constexpr server::Route kRoutes[] = {server::answer_chat_completions, server::answer_completions,
                                       server::answer_responses, server::answer_messages};
  static auto& admission = *new server::Admission(INT32_MAX);
  static auto& metrics = *new server::Metrics;
  if (input.empty()) return;
  server::HttpRequest http;
  std::unique_ptr<server::Exchange> client = std::make_unique<GoneClient>();
  const auto request = std::make_shared<server::ApiRequest>(http, client, admission, metrics);
  request->model = chat_model();
  const JsonTree body = read_json_tree(input.substr(1), "the body");
  kRoutes[static_cast<uint8_t>(input.front()) % std::size(kRoutes)](request, server::Field(body, ""));
}

void fuzz_schema(std::string_view input) {
  if (input.empty()) return;
  grammar::Matcher matcher(answers::answer_grammar({}, input, ""));
  std::minstd_rand random(input.size());
  std::string text;
  for (auto state = matcher.start(); text.size() < 200;) {
    if (matcher.accepts(state)) NYBBLE_ASSERT(JsonTree::accept(text));
    if (!matcher.can_go_on(state)) return NYBBLE_ASSERT(matcher.accepts(state));
    auto byte = static_cast<uint8_t>(random());
    while (matcher.next(state, byte) == grammar::Matcher::kDead) ++byte;
    state = matcher.next(state, byte);
    text += static_cast<char>(byte);
  }
}

void fuzz_answer(std::string_view input) {
  static const auto& all = *new auto(rules_of_each_template());
  if (input.empty()) return;
  const answers::AnswerRules& rules = all[static_cast<uint8_t>(input.front()) % all.size()];
  NYBBLE_ASSERT(parts_of(rules, input.substr(1), 1) == parts_of(rules, input.substr(1), input.size()));
}

}  // namespace nybble::fuzz
