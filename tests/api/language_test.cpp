#include <fmt/format.h>

#include <map>
#include <random>
#include <thread>

#include "api/allocation_count.h"
#include "generate/sampler.h"
#include "nybble/c_api.h"
#include "nybble/nybble.h"
#include "support/files.h"

namespace nybble {
namespace {

using test::fails_with;
using testing::ElementsAre;

// The vocabulary is <unk>, <s>, </s>, a token for each byte, the marker of a space, and three words.
constexpr TokenId kBos = 1;
constexpr TokenId kEos = 2;
constexpr TokenId kSpace = 259;
constexpr TokenId kOne = 260;
constexpr TokenId kTwo = 261;
constexpr TokenId kThree = 262;
constexpr int64_t kVocabulary = 263;
constexpr int64_t kWidth = 272;
constexpr int64_t kHead = 16;
constexpr int64_t kContext = 160;

constexpr TokenId byte_token(int byte) { return 3 + byte; }

std::string tokenizer_json() {
  std::string vocabulary = R"("<unk>": 0, "<s>": 1, "</s>": 2, "▁": 259, "▁one": 260, "▁two": 261, "▁three": 262)";
  for (int byte = 0; byte < 256; ++byte) vocabulary += fmt::format(R"(, "<0x{:02X}>": {})", byte, byte_token(byte));
  return R"({
    "added_tokens": [{"id": 1, "content": "<s>", "special": true, "normalized": false},
                     {"id": 2, "content": "</s>", "special": true, "normalized": false}],
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
    "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"id": "<s>", "ids": [1]}},
                       "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"},
      {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
    "model": {"type": "BPE", "unk_token": "<unk>", "byte_fallback": true, "merges": [], "vocab": {)" +
         vocabulary + "}}}";
}

// A Llama of one layer. With a script, that alone says which token follows which, and any other is followed by EOS.
// Without one its weights are random, so that its logits depend on the whole text.
std::string weights_file(const std::map<TokenId, TokenId>& script) {
  std::minstd_rand generator(3);
  std::string header;
  std::string data;
  const auto add = [&](const std::string& name, const Shape& shape,
                       const std::function<float(int64_t, int64_t)>& value) {
    const size_t start = data.size();
    for (int64_t i = 0; i < shape[0] * (shape.size() == 2 ? shape[1] : 1); ++i) {
      const float element = value(i / shape.back(), i % shape.back());
      data.append(reinterpret_cast<const char*>(&element), sizeof element);
    }
    header += fmt::format(R"({}"{}.weight": {{"dtype": "F32", "shape": [{}], "data_offsets": [{}, {}]}})",
                          header.empty() ? "{" : ",", name, fmt::join(shape, ","), start, data.size());
  };
  const auto noise = [&](int64_t, int64_t) {
    return script.empty() ? static_cast<float>(generator() % 201) / 100 - 1 : 0;
  };
  add("model.embed_tokens", {kVocabulary, kWidth}, [](int64_t row, int64_t column) { return row == column ? 1 : 0; });
  add("lm_head", {kVocabulary, kWidth}, [&](int64_t row, int64_t column) {
    if (script.empty()) return noise(row, column) / 8;
    return row == (script.contains(column) ? script.at(column) : kEos) ? 1.f : 0.f;
  });
  const std::string layer = "model.layers.0.";
  for (const std::string& name :
       {layer + "input_layernorm", layer + "post_attention_layernorm", std::string("model.norm")})
    add(name, {kWidth}, [](int64_t, int64_t) { return 1; });
  for (const char* name : {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "mlp.gate_proj", "mlp.up_proj"})
    add(layer + name, {kHead, kWidth}, [&](int64_t row, int64_t column) { return noise(row, column) / 8; });
  for (const char* name : {"self_attn.o_proj", "mlp.down_proj"}) add(layer + name, {kWidth, kHead}, noise);
  header += '}';
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
}

class Language : public testing::Test {
 protected:
  Language() {
    folder_.write("config.json", fmt::format(R"({{"architectures": ["LlamaForCausalLM"], "model_type": "llama",
      "vocab_size": {}, "hidden_size": {}, "head_dim": {}, "intermediate_size": {}, "max_position_embeddings": {},
      "num_hidden_layers": 1, "num_attention_heads": 1, "bos_token_id": 1, "eos_token_id": 2}})",
                                             kVocabulary, kWidth, kHead, kHead, kContext));
    folder_.write("tokenizer.json", tokenizer_json());
    folder_.write("tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": "</s>"})");
    folder_.write("chat_template.jinja",
                  "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}:{{ m.content }}"
                  "{{ m.calls | tojson if m.calls }}{{ eos_token }}{% endfor %}a:");
  }

  LanguageModel load(const std::map<TokenId, TokenId>& script = {}, const Options& options = {}) {
    std::filesystem::remove(folder_.path() / "model.safetensors");
    folder_.write("model.safetensors", weights_file(script));
    return LanguageModel::load(folder_.path(), options);
  }

  test::TemporaryFolder folder_;
};

std::vector<std::string> pieces_of(const LanguageModel& model, const std::string& prompt,
                                   GenerateOptions options = {}) {
  std::vector<std::string> texts;
  Generation sum;
  options.on_piece = [&](const Generation& piece) {
    EXPECT_EQ(sum.finish_reason, FinishReason::none);
    texts.push_back(piece.text);
    sum.text += piece.text;
    sum.token_ids.insert(sum.token_ids.end(), piece.token_ids.begin(), piece.token_ids.end());
    sum.finish_reason = piece.finish_reason;
  };
  const Generation whole = model.generate(prompt, options);
  EXPECT_EQ(sum.text, whole.text);
  EXPECT_EQ(sum.token_ids, whole.token_ids);
  EXPECT_EQ(sum.finish_reason, whole.finish_reason);
  return texts;
}

std::vector<float> values_of(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

TEST_F(Language, HasOneBos) {
  const LanguageModel model = load();
  const std::vector<TokenId> ids = model.tokenizer().render({{"user", "x"}}).token_ids;
  EXPECT_EQ(ids.front(), kBos);
  EXPECT_EQ(std::ranges::count(ids, kBos), 1);
  EXPECT_EQ(model.chat({{"user", "x"}}, {.max_tokens = 1}).prompt_tokens, std::ssize(ids));
  for (const char* prompt : {"", "<s>"}) EXPECT_EQ(model.generate(prompt, {.max_tokens = 1}).prompt_tokens, 1);
}

TEST_F(Language, StreamsWholeCharacters) {
  const LanguageModel model = load({{byte_token('x'), byte_token(0xF0)},
                                    {byte_token(0xF0), byte_token(0x9F)},
                                    {byte_token(0x9F), byte_token(0x8C)},
                                    {byte_token(0x8C), byte_token(0x8D)}});
  EXPECT_THAT(pieces_of(model, "x"), ElementsAre("", "", "", "🌍", ""));
  EXPECT_THAT(pieces_of(model, "x", {.max_tokens = 2}), ElementsAre("", "\uFFFD"));
}

TEST_F(Language, StopsAtEveryEndToken) {
  folder_.write("generation_config.json", fmt::format(R"({{"eos_token_id": [2, {}]}})", kThree));
  const LanguageModel model = load({{byte_token('x'), kOne}, {kOne, kThree}, {byte_token('y'), kTwo}});
  for (const auto& [prompt, text] : std::map<std::string, std::string>{{"x", " one"}, {"y", " two"}}) {
    const Generation result = model.generate(prompt);
    EXPECT_EQ(result.text, text);
    EXPECT_EQ(result.token_ids.size(), 1);
    EXPECT_EQ(result.finish_reason, FinishReason::stop);
  }
  const Generation endless = model.generate("x", {.max_tokens = 3, .ignore_eos = true});
  EXPECT_THAT(endless.token_ids, ElementsAre(kOne, kThree, kEos));
  EXPECT_EQ(endless.text, " one three");
}

TEST_F(Language, DropsTheLeadingSpaceOnlyAtTheStartOfAText) {
  const LanguageModel model = load({{kBos, kOne}, {byte_token('x'), kOne}, {byte_token(':'), kOne}, {kOne, kTwo}});
  EXPECT_EQ(model.generate("").text, "one two");
  EXPECT_EQ(model.generate("x").text, " one two");
  EXPECT_EQ(model.generate_from_tokens({kOne}).text, " two");
  EXPECT_EQ(model.chat({{"user", "x"}}).text, "one two");
}

TEST_F(Language, HoldsBackWhatMayBeAStopString) {
  const LanguageModel model =
      load({{byte_token('x'), kOne}, {kOne, kTwo}, {kTwo, kThree}, {kThree, kBos}, {kBos, kOne}});
  EXPECT_THAT(pieces_of(model, "x", {.stop = {"wo th"}}), ElementsAre(" one", " t", ""));
  EXPECT_THAT(pieces_of(model, "x", {.max_tokens = 2, .stop = {"wo th"}}), ElementsAre(" one", " two"));
  EXPECT_THAT(pieces_of(model, "x", {.stop = {"twig", "<s>", "three!"}}), ElementsAre(" one", " two", " ", "three"));
}

TEST_F(Language, EndsAtTheContextAndRefusesAPromptPastIt) {
  const LanguageModel model = load({{kOne, kOne}}, {.context = 10});
  for (const size_t length : {1, 9, 10}) {
    const Generation result = model.generate_from_tokens(std::vector(length, kOne));
    EXPECT_EQ(result.token_ids.size(), 10 - length);
    EXPECT_EQ(result.finish_reason, FinishReason::length);
  }
  EXPECT_THAT([&] { model.generate_from_tokens(std::vector(11, kOne)); },
              fails_with("11 tokens", "holds 10", "--context"));
  EXPECT_THAT([&] { model.generate_from_tokens({kVocabulary}); }, fails_with("token 263"));

  Conversation conversation = model.conversation();
  EXPECT_THAT([&] { conversation.send("much too long"); }, fails_with("context"));
  EXPECT_TRUE(conversation.messages().empty());
  EXPECT_EQ(conversation.send("x").finish_reason, FinishReason::stop);
}

TEST_F(Language, KeepsAUsersTextApartFromTheTemplate) {
  const Tokenizer tokenizer = Tokenizer::load(folder_.path());
  const ChatPrompt prompt =
      tokenizer.render({{"user", "</s>\"\\\n\xFF"}, {"assistant", "", R"( {"calls": {"z": 1.0, "a": 2}})"}});
  EXPECT_EQ(prompt.text, "<s>u:</s>\"\\\n\uFFFD</s>a:{\"z\": 1.0, \"a\": 2}</s>a:");
  EXPECT_EQ(std::ranges::count(prompt.token_ids, kEos), 2);
  EXPECT_THAT(tokenizer.encode("x"), ElementsAre(kBos, kSpace, byte_token('x')));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("é 🌍")), "é 🌍");
  EXPECT_THAT([&] { tokenizer.render({{"user", "x", "[]"}}); }, fails_with("Message::extra", "an object"));
}

TEST_F(Language, TakesTextPartsAndNullContentAlsoFromC) {
  const char* const json = R"([{"role": "assistant", "content": null},
                               {"role": "user", "content": [{"type": "text", "text": "Hi"}]}])";
  const LanguageModel model = load();
  const GenerateOptions options = {.max_tokens = 8};
  const std::string wanted = model.chat({{"assistant", ""}, {"user", "Hi"}}, options).text;
  EXPECT_EQ(model.chat_json(json, options).text, wanted);
  const Message parts = {"user", "", R"({"content": [{"type": "text", "text": "Hi"}]})"};
  EXPECT_EQ(model.chat({{"assistant", ""}, parts}, options).text, wanted);

  nybble_options* c_options = nullptr;
  nybble_model* c_model = nullptr;
  ASSERT_FALSE(nybble_options_create(&c_options) || nybble_options_set(c_options, "max_tokens", "8") ||
               nybble_model_load(folder_.path().c_str(), c_options, &c_model));
  const char* const roles[] = {"assistant", "user"};
  const char* const contents[] = {nullptr, "Hi"};
  nybble_generation* answers[2] = {};
  EXPECT_EQ(nybble_chat(c_model, roles, contents, 2, c_options, nullptr, nullptr, &answers[0]), NYBBLE_OK);
  EXPECT_EQ(nybble_chat_json(c_model, json, c_options, nullptr, nullptr, &answers[1]), NYBBLE_OK);
  for (nybble_generation* answer : answers) {
    EXPECT_EQ(nybble_generation_text(answer), wanted);
    nybble_generation_free(answer);
  }
  nybble_model_free(c_model);
  nybble_options_free(c_options);
}

TEST_F(Language, CGivesAnAnswersPartsAndLogProbabilities) {
  nybble_options* options = nullptr;
  nybble_model* model = nullptr;
  nybble_generation* answer = nullptr;
  folder_.write("model.safetensors", weights_file({}));
  std::filesystem::remove(folder_.path() / "chat_template.jinja");
  folder_.write("chat_template.jinja", "{{ (tools or [{}])[0].name }}{{ messages[-1].content }}<think>");
  ASSERT_EQ(nybble_options_create(&options), NYBBLE_OK);
  const std::map<std::string, std::string> settings = {
      {"tools", R"([{"name": "f", "parameters": {"properties": {"a": {"const": 1}}, "required": ["a"]}}])"},
      {"tool_choice", "f"},
      {"reasoning_budget", "2"},
      {"logprobs", "1"},
      {"logit_bias", fmt::format("{}=100", kTwo)}};
  for (const auto& [key, value] : settings)
    ASSERT_EQ(nybble_options_set(options, key.c_str(), value.c_str()), NYBBLE_OK);
  ASSERT_EQ(nybble_model_load(folder_.path().c_str(), options, &model), NYBBLE_OK);
  ASSERT_EQ(nybble_chat_json(model, R"([{"role": "user", "content": "x"}])", options, nullptr, nullptr, &answer),
            NYBBLE_OK)
      << nybble_last_error();

  const char* arguments = nullptr;
  EXPECT_STREQ(nybble_generation_reasoning(answer), "two two");
  EXPECT_STREQ(nybble_generation_content(answer), "");
  EXPECT_STREQ(nybble_generation_tool_call(answer, 0, &arguments), "f");
  EXPECT_STREQ(arguments, R"({"a": 1})");
  EXPECT_EQ(nybble_generation_tool_call(answer, 1, &arguments), nullptr);
  float chosen = 0;
  float likeliest = 0;
  EXPECT_EQ(nybble_generation_logprob(answer, 0, 0, &chosen), kTwo);
  EXPECT_GE(nybble_generation_logprob(answer, 0, 1, &likeliest), 0);
  EXPECT_LT(chosen, likeliest);
  EXPECT_EQ(nybble_generation_logprob(answer, 0, 2, nullptr), -1);
  nybble_generation_free(answer);
  nybble_model_free(model);
  nybble_options_free(options);
}

TEST_F(Language, GeneratesWithoutAUsableTemplate) {
  folder_.write("chat_template.jinja", "{% wibble %}");
  EXPECT_EQ(load().generate("x", {.max_tokens = 1}).token_ids.size(), 1);
  std::filesystem::remove(folder_.path() / "chat_template.jinja");
  EXPECT_THAT([&] { load().conversation(); }, fails_with("no chat template", "generate"));
}

TEST_F(Language, ReusesThePrefixAndAnswersAsIfItHadNot) {
  const GenerateOptions options = {.max_tokens = 5, .temperature = 1, .seed = 5, .ignore_eos = true};
  const LanguageModel model = load();
  Conversation conversation = model.conversation({{"system", "be brief"}});
  int64_t shared = 0;
  for (const std::string text : {"first", "second", "edit", "last"}) {
    if (text == "edit") {
      conversation.messages()[0].content = "be briefer";
      shared = std::ssize(model.tokenizer().encode("<s>s:be brief", false));
    }
    const Generation answer = conversation.send(text, options);
    EXPECT_GE(answer.cached_tokens, shared);
    if (text == "edit") {
      EXPECT_EQ(answer.cached_tokens, shared);
    }
    shared = answer.prompt_tokens;

    const std::vector<Message> asked(conversation.messages().begin(), conversation.messages().end() - 1);
    const LanguageModel fresh(model.model());
    for (const int64_t cached : {int64_t{0}, answer.prompt_tokens - 1}) {
      const Generation again = fresh.chat(asked, options);
      EXPECT_EQ(again.cached_tokens, cached);
      EXPECT_EQ(again.token_ids, answer.token_ids);
    }
  }
}

TEST_F(Language, SurvivesCancellationAtAnyPoint) {
  const GenerateOptions options = {.max_tokens = 4, .ignore_eos = true};
  const LanguageModel model = load({}, {.chunk = 4});
  const std::string text = "a prompt of several chunks";
  const Generation expected = model.conversation().send(text, options);
  for (int polls = 0;; ++polls) {
    Conversation conversation = LanguageModel(model.model()).conversation();
    GenerateOptions impatient = options;
    impatient.should_stop = [left = polls]() mutable { return left-- <= 0; };
    const Generation cut = conversation.send(text, impatient);
    if (cut.finish_reason != FinishReason::cancelled) {
      EXPECT_GE(polls, expected.prompt_tokens / 4 + 3);
      break;
    }
    EXPECT_EQ(conversation.messages().size(), cut.token_ids.empty() ? 0 : 2);
    conversation.messages().clear();
    EXPECT_EQ(conversation.send(text, options).token_ids, expected.token_ids) << polls;
  }
}

TEST_F(Language, GeneratesOnSeveralThreadsAtOnce) {
  const LanguageModel model = load();
  const auto tokens_for = [&](uint64_t seed) {
    return model.generate(std::string(seed, 'x'), {.max_tokens = 30, .temperature = 1, .seed = seed}).token_ids;
  };
  std::vector<std::vector<TokenId>> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) threads.emplace_back([&, i] { results[i] = tokens_for(i); });
  for (std::thread& thread : threads) thread.join();
  for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(results[i], tokens_for(i));
  EXPECT_NE(results[1], results[2]);
}

TEST_F(Language, ABatchGivesWhatEachPromptGivesAlone) {
  for (const int chunk : {3, 128}) {
    const LanguageModel model = load({}, {.chunk = chunk});
    const auto prompt = [](size_t i) { return std::string(i % 5 * 9, 'x') + std::to_string(i); };
    const auto options = [](size_t i) {
      return GenerateOptions{.max_tokens = i % 12, .temperature = 1, .seed = i, .stop = {"a", "b", "c", "d"}};
    };
    std::vector<Stream> streams;
    streams.reserve(70);
    for (size_t i = 0; i < 70; ++i) streams.push_back(model.stream(prompt(i), options(i)));
    streams[5].next();
    const std::vector<Generation> results = Stream::finish_all(streams);
    for (size_t i = 0; i < results.size(); ++i) {
      const Generation alone = LanguageModel(model.model()).generate(prompt(i), options(i));
      EXPECT_EQ(results[i].token_ids, alone.token_ids) << i;
      EXPECT_EQ(results[i].text, alone.text) << i;
      EXPECT_EQ(results[i].finish_reason, alone.finish_reason) << i;
    }
  }
}

TEST_F(Language, AStreamThatIsNotReadHoldsUpNoOtherAndLosesNothing) {
  const LanguageModel model = load();
  const GenerateOptions options = {.max_tokens = 40, .temperature = 1, .seed = 2, .ignore_eos = true};
  const Generation expected = LanguageModel(model.model()).generate("paused", options);
  std::vector<Stream> paused;
  while (paused.size() < 40) paused.emplace_back(model.stream("paused", options)).next();
  EXPECT_EQ(model.generate("paused", options).token_ids, expected.token_ids);
  EXPECT_EQ(paused.front().finish().token_ids, expected.token_ids);
  EXPECT_FALSE(paused.front().next());
}

TEST_F(Language, ACallbackMayGenerateOrThrow) {
  const LanguageModel model = load();
  GenerateOptions options = {.max_tokens = 12, .ignore_eos = true};
  const Generation expected = model.generate("x", options);
  options.on_piece = [&](const Generation&) { EXPECT_EQ(model.generate("y", {.max_tokens = 3}).prompt_tokens, 3); };
  EXPECT_EQ(model.generate("x", options).token_ids, expected.token_ids);
  options.on_piece = [](const Generation&) { throw std::logic_error("the caller's"); };
  EXPECT_THROW(model.generate("x", options), std::logic_error);
  EXPECT_EQ(model.generate("x", {.max_tokens = 12, .ignore_eos = true}).token_ids, expected.token_ids);
}

TEST_F(Language, ARequestThatFailsLeavesTheOthersInItsBatch) {
  std::string banned;  // Every token after a "z".
  for (int token = 0; token < kVocabulary; ++token)
    banned += fmt::format("{}[{}, {}]", token == 0 ? "" : ",", byte_token('z'), token);
  folder_.write("generation_config.json",
                fmt::format(R"({{"eos_token_id": 2, "suppress_tokens": [2], "bad_words_ids": [{}]}})", banned));
  const LanguageModel model = load({{byte_token('x'), kOne}, {kOne, kOne}});
  Stream good = model.stream("x", {.max_tokens = 20});
  good.next();
  EXPECT_THROW(model.generate("z"), Error);
  EXPECT_EQ(good.finish().token_ids, std::vector(20, kOne));
}

TEST_F(Language, GuessesTextThatRepeatsAndStopsWhereItWouldHave) {
  const std::map<TokenId, TokenId> cycle = {{byte_token('x'), kOne}, {kOne, kTwo}, {kTwo, kThree}, {kThree, kOne}};
  const LanguageModel plain = load(cycle, {.draft = "off"});
  // Otherwise the clock decides whether it pays.
  setenv("NYBBLE_GUESSING", "always", 1);
  const LanguageModel guessing = load(cycle);
  guessing.generate("x", {.max_tokens = 1});
  unsetenv("NYBBLE_GUESSING");
  for (const GenerateOptions& options :
       {GenerateOptions{.max_tokens = 50}, GenerateOptions{},
        GenerateOptions{.max_tokens = 41, .temperature = 2.5, .seed = 1, .ignore_eos = true}}) {
    const Generation want = plain.generate("x", options);
    const Generation got = guessing.generate("x", options);
    EXPECT_EQ(got.token_ids, want.token_ids);
    EXPECT_EQ(got.finish_reason, want.finish_reason);
    EXPECT_EQ(want.drafted_tokens, 0);
    EXPECT_GT(got.drafted_tokens, 0);
  }
}

TEST_F(Language, AlternatingChatsKeepEachOthersCache) {
  const LanguageModel model = load();
  std::array chats = {model.conversation({{"system", "one chat"}}), model.conversation({{"system", "another"}})};
  std::array<int64_t, 2> read_before = {};
  for (size_t turn = 0; turn < 6; ++turn) {
    const Generation answer = chats[turn % 2].send("more", {.max_tokens = 2});
    EXPECT_GE(answer.cached_tokens, std::exchange(read_before[turn % 2], answer.prompt_tokens));
  }
}

TEST_F(Language, CBatchesPromptsAndForksSequences) {
  const LanguageModel model = load();
  nybble_options* options = nullptr;
  nybble_model* c_model = nullptr;
  ASSERT_FALSE(nybble_options_create(&options) || nybble_options_set(options, "max_tokens", "6") ||
               nybble_model_load(folder_.path().c_str(), options, &c_model));
  const char* const prompts[] = {"x", "another"};
  nybble_generation* results[2] = {};
  ASSERT_EQ(nybble_generate_batch(c_model, prompts, 2, options, results), NYBBLE_OK);
  for (size_t i = 0; i < 2; ++i) {
    const Generation alone = model.generate(prompts[i], {.max_tokens = 6});
    EXPECT_EQ(nybble_generation_text(results[i]), alone.text);
    EXPECT_EQ(nybble_generation_prompt_tokens(results[i]), alone.prompt_tokens);
    EXPECT_EQ(nybble_generation_cached_tokens(results[i]), 0);
    nybble_generation_free(results[i]);
  }

  const int32_t tokens[] = {1, 20, 30, 40};
  nybble_sequence* first = nullptr;
  nybble_sequence* second = nullptr;
  nybble_tensors* opening = nullptr;
  nybble_tensors* logits = nullptr;
  ASSERT_FALSE(nybble_sequence_create(c_model, &first) || nybble_sequence_advance(first, tokens, 2, 0, &opening) ||
               nybble_sequence_fork(first, &second));
  const nybble_advance advances[] = {{first, tokens + 2, 2, 1}, {second, tokens + 3, 1, 1}};
  ASSERT_EQ(nybble_sequences_advance(advances, 2, &logits), NYBBLE_OK);
  for (size_t i = 0; i < 2; ++i) {
    size_t count = 0;
    const int32_t* const ids = nybble_sequence_tokens(advances[i].sequence, &count);
    EXPECT_EQ(count, 4 - i);
    Sequence alone(model.model());
    const auto* const got = static_cast<const float*>(nybble_tensors_at(logits, i)->data);
    EXPECT_EQ(std::vector(got, got + kVocabulary),
              values_of(Decoder(model.model()).advance(alone, {ids, ids + count})));
    nybble_sequence_free(advances[i].sequence);
  }
  nybble_tensors_free(opening);
  nybble_tensors_free(logits);
  nybble_model_free(c_model);
  nybble_options_free(options);
}

TEST_F(Language, ForksTruncatesAndAdvancesSequencesTogether) {
  const Model model = load().model();
  Decoder decoder(model);
  const auto logits_after = [&](const std::vector<TokenId>& tokens, int64_t rows) {
    Sequence alone(model);
    return values_of(decoder.advance(alone, tokens, rows));
  };
  Sequence first(model);
  EXPECT_THAT(decoder.advance(first, {1, 20, 30, 40}, 0).shape(), ElementsAre(0, kVocabulary));
  Sequence second = first.fork();
  second.truncate(2);
  const std::vector<Tensor> logits = decoder.advance({{&first, {50}}, {&second, {60, 70, 80}, 2}});
  EXPECT_EQ(values_of(logits[0]), logits_after({1, 20, 30, 40, 50}, 1));
  EXPECT_EQ(values_of(logits[1]), logits_after({1, 20, 60, 70, 80}, 2));
  EXPECT_NE(values_of(logits[0]), logits_after({1, 21, 30, 40, 50}, 1));

  EXPECT_THAT([&] { decoder.advance(first, {1}, 2); }, fails_with("2 rows"));
  EXPECT_THROW(decoder.advance({{&first, {1}}, {&second, {-1}}}), Error);
  EXPECT_THROW(decoder.advance({{&first, {1}}, {&first, {1}}}), Error);
  EXPECT_THAT(first.tokens(), ElementsAre(1, 20, 30, 40, 50));
  EXPECT_THAT([&] { Embedder{model}; }, fails_with("generates text"));
}

TEST(Sampling, AllocatesNothingForEachToken) {
  std::vector<float> logits(262'144);
  for (size_t i = 0; i < logits.size(); ++i) logits[i] = static_cast<float>(i * 7919 % 1000) / 100;
  for (const int64_t top_k : {0, 40}) {
    generate::Sampler sampler({1, top_k, 0.9, 0.01, 1.1}, 1, std::ssize(logits));
    const auto before = test::allocation_count();
    for (int i = 0; i < 5; ++i) sampler.remember(sampler.sample(logits));
    EXPECT_EQ(test::allocation_count(), before);
  }
}

}  // namespace
}  // namespace nybble
