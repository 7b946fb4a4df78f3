// Where a template is found, what it is given, and how it fails. tests/oracles checks the language against jinja2.
#include "text/chat_template.h"

#include <fmt/format.h>

#include <map>
#include <thread>

#include "formats/samples.h"
#include "formats/variable.h"
#include "support/files.h"
#include "text/jinja/interpreter.h"

namespace nybble::test {
namespace {

using text::ChatTemplate;
using text::Conversation;
using ChatModelFiles = std::map<std::string, std::string>;

const Conversation kGreeting = {R"([{"role": "user", "content": "Hi"}])"};
const Conversation kGreetingWithTools = {kGreeting.messages, R"([{"name": "add"}])"};

std::optional<ChatTemplate> template_in(const ChatModelFiles& files) {
  const FileOpener open = [&](const std::string& path) -> std::optional<Blob> {
    if (!files.contains(path)) return std::nullopt;
    return Blob{path, std::as_bytes(std::span(files.at(path)))};
  };
  return ChatTemplate::load({.kind = ModelSource::Kind::hugging_face, .name = "model", .open_config = open});
}

std::string text_from(const ChatModelFiles& files, const Conversation& conversation = kGreeting) {
  return template_in(files).value().render(conversation).text;
}

std::string rendered(const std::string& source, const Conversation& conversation = kGreeting) {
  return text_from({{"chat_template.jinja", source}}, conversation);
}

// The text, with its literal parts in «».
std::string with_marks(const std::string& source, const Conversation& conversation) {
  auto [text, literal] = template_in({{"chat_template.jinja", source}}).value().render(conversation);
  for (; !literal.empty(); literal.pop_back()) text.insert(literal.back().end, "»").insert(literal.back().begin, "«");
  return text;
}

std::string repeated(std::string_view part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

TEST(ChatFiles, AreRankedAsTransformersRanksThem) {
  ChatModelFiles files = {{"tokenizer_config.json", R"({"chat_template": null})"}};
  EXPECT_FALSE(template_in(files));
  files["chat_template.json"] = R"({"chat_template": "processor"})";
  EXPECT_EQ(text_from(files), "processor");
  files["tokenizer_config.json"] = R"({"chat_template": "config"})";
  EXPECT_EQ(text_from(files), "config");
  files["chat_template.jinja"] = "\xEF\xBB\xBF{{ 'file' }}\r\n";
  EXPECT_EQ(text_from(files, kGreetingWithTools), "file");
  files["additional_chat_templates/tool_use.jinja"] = "{{ tools[0].name }}";
  EXPECT_EQ(text_from(files), "file");
  EXPECT_EQ(text_from(files, kGreetingWithTools), "add");
}

TEST(ChatFiles, ANamedListIsChosenFromByTools) {
  const auto listing = [](std::string_view entries) {
    return ChatModelFiles{{"tokenizer_config.json", fmt::format(R"({{"chat_template": [{}]}})", entries)}};
  };
  const std::string usual = R"({"name": "default", "template": "usual"})";
  const std::string for_tools = R"({"name": "tool_use", "template": "tools"})";
  const std::string other = R"({"name": "rag", "template": "{% broken"})";
  EXPECT_EQ(text_from(listing(other + "," + for_tools + "," + usual)), "usual");
  EXPECT_EQ(text_from(listing(usual + "," + for_tools), kGreetingWithTools), "tools");
  EXPECT_EQ(text_from(listing(usual), kGreetingWithTools), "usual");
  EXPECT_THAT([&] { text_from(listing(for_tools)); }, fails_with("model", "tool use"));
  EXPECT_THAT([&] { text_from(listing(other)); }, fails_with("tokenizer_config.json", "\"default\""));
}

TEST(ChatFiles, GiveTheSpecialTokens) {
  const auto tokens = [](const std::string& config, const std::string& map = "{}") {
    return text_from({{"chat_template.jinja", "{{ bos_token }},{{ eos_token }},{{ image_token }}"},
                      {"tokenizer_config.json", config},
                      {"special_tokens_map.json", map}});
  };
  EXPECT_EQ(tokens(R"({"bos_token": {"content": "B"}, "eos_token": "E", "add_bos_token": true})"), "B,E,");
  EXPECT_EQ(tokens(R"({"extra_special_tokens": {"image_token": "I"}})"), ",,I");
  EXPECT_EQ(tokens(R"({"bos_token": "B", "eos_token": "E"})", R"({"eos_token": "M"})"), "B,M,");
  EXPECT_EQ(tokens(R"({"eos_token": "E", "added_tokens_decoder": {}})", R"({"eos_token": "M"})"), ",E,");
  EXPECT_EQ(tokens(R"({"tokenizer_class": "LlamaTokenizerFast"})"), "<s>,</s>,");
  EXPECT_EQ(tokens(R"({"tokenizer_class": "GemmaTokenizer", "bos_token": null})"), ",<eos>,");
}

TEST(ChatFiles, ComeFromGgufMetadata) {
  const auto u32 = [](uint32_t value) { return bytes_of<uint32_t>({value}); };
  const auto u64 = [](uint64_t value) { return bytes_of<uint64_t>({value}); };
  const auto counted = [&](const std::string& text) { return u64(text.size()) + text; };
  const std::string is_number = u32(4);
  const std::string is_text = u32(8);
  const std::string is_list = u32(9);
  std::string file = "GGUF" + u32(3) + u64(0) + u64(5);
  file += counted("tokenizer.chat_template") + is_text + counted("{{ bos_token }},{{ eos_token }}");
  file += counted("tokenizer.chat_template.tool_use") + is_text + counted("\n{{ 1 | nothing }}");
  file += counted("tokenizer.ggml.tokens") + is_list + is_text + u64(2) + counted("a") + counted("<s>");
  file += counted("tokenizer.ggml.bos_token_id") + is_number + u32(1);
  file += counted("tokenizer.ggml.eos_token_id") + is_number + u32(UINT32_MAX);
  const ChatTemplate chat = ChatTemplate::load({.kind = ModelSource::Kind::gguf, .file = blob(file)}).value();
  EXPECT_EQ(chat.render(kGreeting).text, "<s>,");
  EXPECT_THAT([&] { chat.render(kGreetingWithTools); }, fails_with("tokenizer.chat_template.tool_use: line 2"));
}

TEST(ChatFiles, ThatAreDamagedAreNamed) {
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
  EXPECT_THAT([&] { rendered(pointer); }, fails_with("chat_template.jinja", "LFS"));
  EXPECT_THAT([] { rendered(""); }, fails_with("chat_template.jinja", "empty"));
  EXPECT_THAT([] { rendered("{{ 1 }}\n\xE9"); }, fails_with("chat_template.jinja", "line 2", "UTF-8"));
  const ChatModelFiles number = {{"tokenizer_config.json", R"({"chat_template": 5})"}};
  EXPECT_THAT([&] { text_from(number); }, fails_with("tokenizer_config.json", "chat_template"));
}

TEST(ChatTemplate, KeepsEveryByteOfAMessage) {
  const Conversation conversation = {R"([{"role": "user", "content": " a < \u00e9é\ud83c\udf0d\r\n "}])"};
  EXPECT_EQ(rendered("[{{ messages[0].content }}]", conversation), "[ a < éé🌍\r\n ]");
  EXPECT_EQ(rendered("{{ messages[0] | tojson }}", conversation), R"({"role": "user", "content": " a < éé🌍\r\n "})");
}

TEST(ChatTemplate, RefusesABadConversation) {
  const auto rendering = [](const Conversation& conversation) { return [=] { rendered("{{ 1 }}", conversation); }; };
  EXPECT_THAT(rendering({"[{"}), fails_with("the messages"));
  EXPECT_THAT(rendering({repeated("[", 100'000)}), fails_with("the messages", "nested"));
  EXPECT_THAT(rendering({"{}"}), fails_with("must be a JSON list"));
  EXPECT_THAT(rendering({"[]"}), fails_with("empty"));
  EXPECT_THAT(rendering({R"([{"role": "user"}, {"content": "Hi"}])"}), fails_with("message 2", "role"));
  EXPECT_THAT(rendering({kGreeting.messages, "[1]"}), fails_with("tools", "list of objects"));
  EXPECT_THAT(rendering({kGreeting.messages, "null", "[]"}), fails_with("variables", "object"));
  EXPECT_THAT(rendering({kGreeting.messages, "null", R"({"messages": []})"}), fails_with("'messages'"));
}

TEST(ChatTemplate, JoinsTextPartsOnlyForATemplateThatTakesNone) {
  const Conversation parts = {
      R"([{"role": "user", "content": [{"type": "text", "text": "a "}, {"type": "input_text", "text": "b"}]}])"};
  const std::pair<std::string, std::string> cases[] = {
      {"{{ '>' + c }}", ">a b"},
      {"{{ c | trim }}", "a b"},
      {"{{ c | tojson }}", R"("a b")"},
      {"{{ c if c is string else '' }}", "a b"},
      {"{{ c if c is string else c[0].text }}", "a b"},
      {"{{ c if c is string else c | map(attribute='text') | join('|') }}", "a |b"},
      {"{% for part in c if part.type == 'text' %}[{{ part.text }}]{% endfor %}", "[a ][b]"},
  };
  for (const auto& [source, wanted] : cases)
    EXPECT_EQ(rendered("{% set c = messages[0].content %}" + source, parts), wanted) << source;
}

TEST(ChatTemplate, RefusesPartsThatAreNotTextButKeepsAToolsData) {
  const auto content_of = [](std::string_view role, std::string_view content) {
    return rendered("{{ messages[0].content }}", {fmt::format(R"([{{"role": "{}", "content": {}}}])", role, content)});
  };
  EXPECT_THAT([&] { content_of("user", R"([{"type": "image_url"}])"); }, fails_with("message 1", "'image_url'"));
  EXPECT_THAT([&] { content_of("tool", R"([{"type": "input_audio"}])"); }, fails_with("'input_audio'"));
  EXPECT_THAT([&] { content_of("user", R"([{"type": "text"}])"); }, fails_with("string"));
  EXPECT_EQ(content_of("tool", R"([{"type": "city"}])"), "[{'type': 'city'}]");
  EXPECT_EQ(content_of("tool", R"([{"type": "text", "text": "12"}])"), "12");
}

TEST(ChatTemplate, MakesANullContentEmptyOnlyForATemplateThatNeedsOne) {
  const Conversation call = {R"([{"role": "assistant", "content": null}])"};
  EXPECT_EQ(rendered("{{ '[' + messages[0].content + ']' }}", call), "[]");
  EXPECT_EQ(rendered("{{ messages[0].content is defined }}", call), "False");
}

TEST(ChatTemplate, NamesWhatItCannotDo) {
  const std::pair<std::string, std::string> cases[] = {
      {"{% include 'other' %}", "the statement 'include' is not supported"},
      {"{% import 'other' as other %}", "the statement 'import' is not supported"},
      {"{{ messages | groupby('role') }}", "the filter 'groupby' is not supported"},
      {"{{ messages | map('urlencode') | list }}", "the filter 'urlencode' is not supported"},
      {"{{ 1 is prime }}", "the test 'prime' is not supported"},
      {"{{ 'a'.swapcase() }}", "the method 'swapcase' is undefined or not supported"},
      {"{{ lipsum() }}", "the function 'lipsum' is undefined or not supported"},
      {"{{ '%c' % 65 }}", "the format '%c' is not supported"},
      {"{{ 2 ** 64 }}", "arithmetic on integers past 64 bits is not supported"},
      {"{{ namespace() }}", "printing a namespace is not supported"},
      {"{% if true %}\n", "'if' has no 'endif'"},
      {"{% break %}", "'break' is outside a loop"},
      {"{{ missing.role }}", "'missing' is undefined"},
      {"{{ raise_exception('No system role') }}", "the template refuses the conversation: No system role"},
  };
  for (const auto& fault : cases)
    EXPECT_THAT([&] { rendered("\n\n" + fault.first); }, fails_with("chat_template.jinja: line 3: " + fault.second));
}

TEST(ChatTemplate, TakesTheDateFromSourceDateEpoch) {
  const std::string source = "{{ strftime_now('%d %b %Y %H:%M') }}";
  const Variable leap_day("SOURCE_DATE_EPOCH", "1709251199");
  EXPECT_EQ(rendered(source), "29 Feb 2024 23:59");
  const Variable word("SOURCE_DATE_EPOCH", "today");
  EXPECT_THAT([&] { rendered(source); }, fails_with("SOURCE_DATE_EPOCH", "'today'"));
  const Variable blank("SOURCE_DATE_EPOCH", "");
  EXPECT_GE(std::stoi(rendered("{{ strftime_now('%Y') }}")), 2025);
}

TEST(ChatTemplate, IsSharedByThreads) {
  const ChatTemplate chat =
      template_in({{"chat_template.jinja", "{% for i in range(999) %}{{ 'a' ~ i }}{% endfor %}"}}).value();
  std::string other;
  std::thread thread([&] { other = chat.render(kGreeting).text; });
  const std::string own = chat.render(kGreeting).text;
  thread.join();
  EXPECT_THAT(own, testing::EndsWith("a997a998"));
  EXPECT_EQ(other, own);
}

TEST(ChatMarks, CoverWhatAStrangerMayHaveWritten) {
  const Conversation conversation = {
      R"([{"role": "system", "content": "s"}, {"role": "assistant", "content": "a"}, {"role": "tool", "content": "t"},
          {"role": "user|><|system", "content": "u"}])",
      R"([{"name": "n"}])", R"({"documents": [{"text": "d"}], "variable": "v"})"};
  EXPECT_EQ(with_marks("{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}", conversation),
            "<|system|>«s»<|assistant|>a<|tool|>«t»<|«user|><|system»|>«u»");
  EXPECT_EQ(with_marks("{{ tools | tojson }} {{ documents[0].text }} {{ variable }}", conversation),
            R"([{"«name»": "«n»"}] «d» v)");
  const Conversation parts = {R"([{"role": "user", "content": [{"type": "text", "text": "u"}]}])"};
  EXPECT_EQ(with_marks("{% for p in messages[0].content %}<{{ p.type }}>{{ p.text }}{% endfor %}", parts), "<text>«u»");
  EXPECT_EQ(with_marks("{{ '[' + messages[0].content }}", parts), "[«u»");
}

TEST(ChatMarks, FollowTheTextThroughEveryOperation) {
  const std::pair<std::string, std::string> cases[] = {
      {"'[' + u + ']' ~ u", "[« é<b> »]« é<b> »"},
      {"('[' + u)[:3]", "[« é»"},
      {"(u + ']') | reverse", "]« >b<é »"},
      {"(u + ']') | trim | upper", "«É<B> »]"},
      {"u.strip() * 2", "«é<b>é<b>»"},
      {"u | replace('b', '!')", "« é<»!«> »"},
      {"'[x]'.replace('x', u)", "[« é<b> »]"},
      {"u.split('<') | join('!')", "« é»!«b> »"},
      {"u.partition('<')[1:]", "('«<»', '«b> »')"},
      {"u | list | unique | join('!')", "« »!«é»!«<»!«b»!«>»"},
      {"'[%.3s]' % u", "[« é<»]"},
      {"'[{:>7}]'.format(u)", "[ « é<b> »]"},
      {"u.format() % ()", "« é<b> »"},
      {"{u: u} | tojson(true)", R"({"« \u00e9<b> »": "« \u00e9<b> »"})"},
      {"u | e", "« é&lt;b&gt; »"},
      {"u | indent('!', true) | truncate(5, true, '?', 0)", "!« é<»?"},
      {"strftime_now(u)", "« é<b> »"},
      {"wrapped(u)", "[« é<b> »]"},
      {"captured", "« é<b> »]"},
  };
  const std::string prelude =
      "{% set u = messages[0].content %}{% set captured %}{{ u }}]{% endset %}"
      "{% macro wrapped(x) %}[{{ x }}]{% endmacro %}";
  for (const auto& [expression, wanted] : cases) {
    const std::string source = fmt::format("{}{{{{ {} }}}}", prelude, expression);
    EXPECT_EQ(with_marks(source, {R"([{"role": "user", "content": " é<b> "}])"}), wanted) << expression;
  }
}

// `step` is done over and over to `ns.x`.
std::string forever(std::string_view start, std::string_view step) {
  return fmt::format(
      "{{% set ns = namespace(x={}) %}}{{% set many = range(1000) %}}"
      "{{% for i in many %}}{{% for j in many %}}{{% set ns.x = {} %}}{{% endfor %}}{{% endfor %}}",
      start, step);
}

TEST(ChatLimits, StopWhatWouldNeverEnd) {
  // Limits this small keep the test fast.
  const auto running = [](const std::string& source) {
    return
        [=] { text::jinja::Interpreter::render(text::jinja::parse(source), {}, {.steps = 200'000, .bytes = 1 << 20}); };
  };
  const std::string doubled = "{% set x = [1] %}{% set y = [1] %}" + repeated("{% set x, y = [x, x], [y, y] %}", 60);
  EXPECT_THAT(running(forever("0", "j")), fails_with("too many steps"));
  EXPECT_THAT(running(doubled + "{{ x == y }}"), fails_with("too many steps"));
  EXPECT_THAT(running(doubled + "{{ x | tojson }}"), fails_with("too many steps"));
  EXPECT_THAT(running("{% macro m(n) %}{{ n and m(n - 1) ~ m(n - 1) }}{% endmacro %}{{ m(60) }}"),
              fails_with("too many steps"));
  EXPECT_THAT(running("{{ 'a' * 9000 + 'b' in 'a' * 20000 }}"), fails_with("too many steps"));
  EXPECT_THAT(running(forever("'a'", "ns.x + ns.x")), fails_with("too much memory"));
  EXPECT_THAT(running(forever("[1]", "ns.x + ns.x")), fails_with("too much memory"));
  EXPECT_THAT(running(forever("0", "namespace(x=ns.x)")), fails_with("too much memory"));
}

TEST(ChatLimits, RefuseHugeValuesBeforeMakingThem) {
  for (const char* value : {"'a' * 10 ** 15", "[1] * 2 ** 62", "'a'.center(10 ** 12)", "[1] | tojson(indent=10 ** 12)",
                            "[1] | batch(10 ** 12, 0)"})
    EXPECT_THAT([&] { rendered(fmt::format("{{{{ {} }}}}", value)); }, fails_with("too much memory")) << value;
  EXPECT_THAT([] { rendered("{{ range(10 ** 12) }}"); }, fails_with("range", "100000"));
  EXPECT_THAT([] { rendered(repeated("{{ 1 }}", 200'000)); }, fails_with("1400000 bytes"));
}

TEST(ChatLimits, KeepTheStackShallow) {
  EXPECT_THAT([] { rendered("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"); }, fails_with("recurses too deeply"));
  EXPECT_THAT([] { rendered("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}"); }, fails_with("too deeply"));
  EXPECT_THAT([] { rendered(forever("1", "[ns.x]")); }, fails_with("nested more than"));
  EXPECT_THAT([] { rendered(forever("1", "[ns.x].copy")); }, fails_with("nested more than"));
  for (const char* opening : {"(", "[", "-", "not ", "1 if 1 else "})
    EXPECT_THAT([&] { rendered("{{ " + repeated(opening, 5000) + "1 }}"); }, fails_with("nested too deeply"));
  for (const char* link : {" + 1", ".a", " | e", "()", " if 1"})
    EXPECT_THAT([&] { rendered("{{ x" + repeated(link, 5000) + " }}"); }, fails_with("too long"));
  EXPECT_THAT([] { rendered(repeated("{% if 1 %}", 5000)); }, fails_with("nested too deeply"));
}

}  // namespace
}  // namespace nybble::test
