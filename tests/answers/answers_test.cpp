// NYBBLE_TEST_TEMPLATES may name a folder of more *.jinja files to check.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "answers/answer_grammar.h"
#include "answers/answer_parser.h"
#include "answers/turn_templates.h"
#include "formats/read_settings.h"
#include "formats/text.h"
#include "grammar/matcher.h"
#include "support/sources.h"

namespace nybble::answers {
namespace {

constexpr auto kTurnEnds = std::to_array({"<|im_end|>",
                                          "</s>",
                                          "<|eot_id|>",
                                          "<|eom_id|>",
                                          "<|end_of_text|>",
                                          "<|endoftext|>",
                                          "<turn|>",
                                          "<|tool_response>",
                                          "<|call|>",
                                          "<|return|>",
                                          "<|END_OF_TURN_TOKEN|>",
                                          "<｜end▁of▁sentence｜>",
                                          "<seed:eos>",
                                          "<SPECIAL_12>",
                                          "[e~[",
                                          "<end_of_sentence>",
                                          "<|role_end|>",
                                          "</assistant>",
                                          "<sep>",
                                          "<|calls|>",
                                          "<|message_sep|>"});

// These name a tool twice, type each value, or open a call with a turn of its own. The last writes a string's quotes
// unescaped, which nothing could read back.
constexpr auto kOtherTemplates =
    std::to_array<const char*>({"Kimi-K3*", "MiniMax-M3*", "*Inkling*", "muse-*", "*command-r-plus*", "GigaChat3-*",
                                "*functionary-medium-v3.2*", "llm-jp-*", "LFM2.5-VL*"});

const JsonTree& tool_list() {
  static const JsonTree tools = JsonTree::parse(R"([
    {"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": {"type": "object", "properties": {
      "code": {"type": "string", "description": "Digits."}, "deep": {"type": "object", "description": "Any."},
      "exact": {"type": "boolean", "description": "Whether."}, "limit": {"type": "number", "minimum": -5, "description": "Most."},
      "query": {"type": "string", "description": "Words."}}, "required": ["query"]}}},
    {"type": "function", "function": {"name": "find_all", "description": "All.", "parameters": {"type": "object", "properties": {}}}}])");
  return tools;
}

class Model {
 public:
  explicit Model(const std::string& template_text) {
    JsonTree tokenizer = {{"decoder", {{"type", "ByteFallback"}}},
                          {"model", {{"type", "BPE"}, {"byte_fallback", true}, {"merges", JsonTree::array()}}}};
    for (int byte = 0; byte < 256; ++byte) tokenizer["model"]["vocab"][fmt::format("<0x{:02X}>", byte)] = byte;
    std::vector<text::TokenId> ends;
    for (const char* end : kTurnEnds)
      tokenizer["added_tokens"].push_back(
          {{"id", ends.emplace_back(256 + ends.size())}, {"content", end}, {"special", true}});
    const ModelSource source =
        test::source_with({{"tokenizer.json", tokenizer.dump()},
                           {"chat_template.jinja", template_text},
                           {"tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": "</s>"})"}});
    tokenizer_ = text::Tokenizer::load(source);
    template_ = text::ChatTemplate::load(source);
    probe_.emplace(*template_, *tokenizer_, ends);
    rules = {.format = std::make_shared<const AnswerFormat>(AnswerFormat::derive(*probe_)),
             .tools = std::make_shared<const std::vector<Tool>>(tools_in(tool_list()))};
  }
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const CallFormat& calls() const { return rules.format->calls.front(); }

  // What the template writes from the first call on.
  std::string written(const std::vector<ToolCall>& given) const {
    JsonTree message = {{"role", "assistant"}, {"content", ""}};
    for (const ToolCall& call : given) {
      const JsonTree arguments =
          rules.format->needs_arguments_as_text ? JsonTree(call.arguments) : JsonTree::parse(call.arguments);
      message["tool_calls"].push_back({{"id", fmt::format("abcdefgh{}", call.index)},
                                       {"type", "function"},
                                       {"function", {{"name", call.name}, {"arguments", arguments}}}});
    }
    const std::string turn = probe_->after_user(JsonTree::array({message}), tool_list()).value();
    const std::string_view text = probe_->within_turn(std::string_view(turn).substr(turn.find(calls().trigger)));
    return std::string(trimmed(text));
  }

  AnswerRules rules;

 private:
  std::optional<text::Tokenizer> tokenizer_;
  std::optional<text::ChatTemplate> template_;
  std::optional<TemplateProbe> probe_;
};

Generation parsed_pieces(const AnswerRules& rules, const std::vector<std::string>& texts) {
  AnswerParser parser(rules);
  Generation whole;
  for (const std::string& text : texts) {
    Generation piece = {.text = text,
                        .finish_reason = &text == &texts.back() ? FinishReason::stop : FinishReason::none};
    parser.split(piece);
    add_parts(piece, whole);
  }
  return whole;
}

// [reasoning, content, [name, arguments]…], which must be the same however the text is cut.
nlohmann::json parsed(const AnswerRules& rules, const std::string& text) {
  const auto parts_of = [&](const std::vector<std::string>& texts) {
    const Generation whole = parsed_pieces(rules, texts);
    std::vector<std::string> parts = {whole.reasoning, whole.content};
    for (const ToolCall& call : whole.tool_calls) parts.insert(parts.end(), {call.name, call.arguments});
    return parts;
  };
  const std::vector<std::string> parts = parts_of({text});
  std::vector<std::string> bytes;
  for (size_t at = 0; at < text.size(); ++at) {
    EXPECT_EQ(parts_of({text.substr(0, at), text.substr(at)}), parts) << "cut at " << at << " of " << text;
    bytes.push_back(text.substr(at, 1));
  }
  bytes.emplace_back();
  EXPECT_EQ(parts_of(bytes), parts) << text;
  nlohmann::json json = {parts[0], parts[1]};
  for (size_t at = 2; at < parts.size(); at += 2)
    json.push_back(nlohmann::json::array({parts[at], nlohmann::json::parse(parts[at + 1], nullptr, false)}));
  return json;
}

void check_round_trip(const std::string& template_text) {
  const Model model(template_text);
  std::vector<ToolCall> calls = {
      {"find",
       R"({"code": "007", "deep": {"a": [1, "x y", {"b": false}], "c": {}}, "exact": true, "limit": -2.5, "query": "a \"b\" <é> {c}, 😀"})"}};
  if (model.calls().between) calls.insert(calls.end(), {{"find", R"({"query": "42"})", 1}, {"find_all", "{}", 2}});
  nlohmann::json wanted = {"", ""};
  for (const ToolCall& call : calls)
    wanted.push_back(nlohmann::json::array({call.name, nlohmann::json::parse(call.arguments)}));
  const std::string text = model.written(calls);
  EXPECT_EQ(parsed(model.rules, text), wanted) << text;
  EXPECT_TRUE(grammar::matches(answer_grammar(model.rules, "", ""), text)) << text;

  AnswerRules rules = model.rules;
  const AnswerFormat& format = *rules.format;
  if (format.reasoning_opening.empty()) return;
  rules.reasoning = AnswerRules::Reasoning::may_open;
  const std::string reasoned =
      format.reasoning_opening + "\nLet me < think.\n" + format.reasoning_closing + format.after_reasoning + text;
  wanted[0] = "Let me < think.";
  EXPECT_EQ(parsed(rules, reasoned), wanted);
  rules.must_call = true;
  EXPECT_TRUE(grammar::matches(answer_grammar(rules, "", ""), reasoned)) << reasoned;
}

TEST(Calls, ComeBackFromEachKindOfTemplate) {
  for (const auto& [name, text] : turn_templates()) {
    SCOPED_TRACE(name);
    check_round_trip(text);
  }
}

TEST(Calls, ComeBackFromQwensTemplates) {
  const char* const data = std::getenv("NYBBLE_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "NYBBLE_TEST_DATA is not set";
  for (const char* name : {"qwen2.5", "qwen3"})
    check_round_trip(JsonTree::parse(map_file(fmt::format("{}/tokenizers/{}-tokenizer_config.json", data, name)).text())
                         .at("chat_template"));
}

TEST(Calls, ComeBackFromAFolderOfTemplates) {
  const char* const folder = std::getenv("NYBBLE_TEST_TEMPLATES");
  if (folder == nullptr) GTEST_SKIP() << "NYBBLE_TEST_TEMPLATES is not set";
  int checked = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.ends_with(".jinja") || matches_any(name, kOtherTemplates)) continue;
    SCOPED_TRACE(name);
    const std::string text(map_file(entry.path()).text());
    if (!Model(text).rules.format->shows_calls) continue;
    EXPECT_NO_THROW(check_round_trip(text));
    ++checked;
  }
  EXPECT_GT(checked, 0);
  fmt::print("{} templates show calls.\n", checked);
}

// Random walks through the grammar, which favour the bytes that end things.
TEST(Calls, ThatTheGrammarAllowsAreParsedToValidArguments) {
  const JsonTree tools =
      JsonTree::parse(R"([{"name": "f", "parameters": {"properties": {"word": {"type": "string", "maxLength": 4},
      "either": {"anyOf": [{"type": "string", "pattern": "^(\\d|null|\\[1\\])$"}, {"type": "integer", "minimum": 5, "maximum": 9}]},
      "list": {"type": "array", "items": {"type": "string", "maxLength": 2}, "maxItems": 2}}, "required": ["word", "either"]}}])");
  std::mt19937 random(3);
  for (const auto& [name, template_text] : turn_templates()) {
    AnswerRules rules = Model(template_text).rules;
    rules.tools = std::make_shared<const std::vector<Tool>>(tools_in(tools));
    rules.must_call = true;
    grammar::Matcher matcher(answer_grammar(rules, "", ""));
    for (int round = 0; round < 60; ++round) {
      std::string text;
      for (auto state = matcher.start(); !matcher.accepts(state);) {
        constexpr std::string_view kAwkward = "\"'\\<>\n,{}[]";
        const char byte = random() % 2 == 0 ? kAwkward[random() % kAwkward.size()] : static_cast<char>(random());
        const auto next = matcher.next(state, static_cast<uint8_t>(byte));
        if (next == grammar::Matcher::kDead) continue;
        state = next;
        text += byte;
      }
      SCOPED_TRACE(fmt::format("{}: {}", name, text));
      const Generation answer = parsed_pieces(rules, {text});
      ASSERT_FALSE(answer.tool_calls.empty());
      for (const ToolCall& call : answer.tool_calls) {
        const JsonTree arguments = JsonTree::parse(call.arguments);
        EXPECT_LE(grammar::characters_of(arguments.at("word").get<std::string>()).size(), 4);
        EXPECT_TRUE(arguments.at("either").is_string() || (arguments.at("either") >= 5 && arguments.at("either") <= 9));
        EXPECT_LE(arguments.value("list", std::vector<std::string>()).size(), 2);
      }
    }
  }
}

TEST(Answers, SetContentApartFromCallsAndReasoning) {
  using Json = nlohmann::json;
  const Json call = Json::array({"find_all", Json::object()});
  AnswerRules rules = Model(turn_templates().at("tagged JSON")).rules;
  rules.follow_prompt("<|turn|>assistant");
  EXPECT_EQ(parsed(rules, " a <tool b <think> \n"), Json::array({"", " a <tool b <think> \n"}));
  EXPECT_EQ(
      parsed(rules,
             "<think>\n\n</think>\n\nYes.\n\n<tool_call>\n{\"name\": \"find_all\", \"arguments\": {}}\n</tool_call>"),
      Json::array({"", "Yes.", call}));
  EXPECT_EQ(parsed(rules, "<think>cut </thi"), Json::array({"cut </thi", ""}));
  rules.follow_prompt("<|turn|>assistant<think>\n");
  EXPECT_EQ(parsed(rules, "why <tool_call>\n</think>\n\nso"), Json::array({"why <tool_call>", "so"}));

  rules = Model(turn_templates().at("bare JSON")).rules;
  for (const char* plain : {R"(Write {"name": "find_all", "arguments": {}})", R"({"name": "Ann"})", R"({"nam)"})
    EXPECT_EQ(parsed(rules, plain), Json::array({"", plain}));

  rules = Model(turn_templates().at("channels")).rules;
  rules.follow_prompt("<|end|><|start|>assistant");
  const std::string analysis = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  const std::string called = analysis +
                             "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant"
                             "<|channel|>commentary to=functions.find_all <|constrain|>json<|message|>{}";
  EXPECT_EQ(parsed(rules, analysis + "<|channel|>final<|message|>Hi."), Json::array({"Hm.", "Hi."}));
  EXPECT_EQ(parsed(rules, called), Json::array({"Hm.", "Wait.", call}));
  EXPECT_TRUE(grammar::matches(answer_grammar(rules, "", ""), called));
  EXPECT_TRUE(
      grammar::matches(answer_grammar(rules, R"({"type": "integer"})", ""), analysis + "<|channel|>final<|message|>7"));
}

TEST(Answers, CannotHoldAMalformedCall) {
  const auto grammar = answer_grammar(Model(turn_templates().at("tagged JSON")).rules, "", "");
  const auto call = [](std::string_view inside) { return fmt::format("So. <tool_call>\n{}\n</tool_call>", inside); };
  EXPECT_TRUE(grammar::matches(grammar, call(R"({"name": "find", "arguments": {"query": "", "limit": -5}})")));
  EXPECT_TRUE(grammar::matches(grammar, call(R"({"name": "find_all", "arguments": {}})") + "\n"));
  for (const char* inside : {R"({"name": "other", "arguments": {}})", R"({"name": "find", "arguments": {}})",
                             R"({"name": "find", "arguments": {"query": "", "limit": -6}})", "plain"})
    EXPECT_FALSE(grammar::matches(grammar, call(inside))) << inside;
}

}  // namespace
}  // namespace nybble::answers
