// What the command cannot show: decoding, literal ranges and damaged files. tests/oracles compares the ids.
#include "text/tokenizer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "formats/samples.h"
#include "hub/model_name.h"
#include "text/utf8_stream.h"

namespace nybble::text {
namespace {

using test::fails_with;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;
using Files = std::map<std::string, std::string>;
using Ids = std::vector<TokenId>;

Tokenizer tokenizer_of(const Files& files) {
  return Tokenizer::load(
      {.kind = ModelSource::Kind::hugging_face, .name = "folder", .open_config = test::opener(files)});
}

Tokenizer tokenizer_of_json(const std::string& json) { return tokenizer_of({{"tokenizer.json", json}}); }

Tokenizer shared_tokenizer(std::string_view name) {
  return Tokenizer::load(open_model_source(test::data_folder() / "tokenizers" / name, {.needs_weights = false}));
}

std::string replaced(std::string text, std::string_view old, std::string_view replacement) {
  return text.replace(text.find(old), old.size(), replacement);
}

const std::string kSmallJson = R"({
  "added_tokens": [{"id": 0, "content": "<s>", "special": true}, {"id": 9, "content": "<|go|>", "normalized": true},
                   {"id": 10, "content": "<b>"}],
  "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Lowercase"}]},
  "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a-z]+|\\s"}, "behavior": "Isolated"},
  "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["?", 1]},
  "decoder": {"type": "Fuse"},
  "model": {"type": "BPE", "unk_token": "?",
            "vocab": {"<s>": 0, "?": 1, "a": 2, "b": 3, "ab": 4, "<": 5, "s": 6, ">": 7, "\u00e9": 8},
            "merges": ["a b"]}})";

Ids encode_plain(const Tokenizer& tokenizer, std::string_view text, const std::vector<ByteRange>& literal = {}) {
  return tokenizer.encode(text, {.add_special = false, .literal = literal});
}

TEST(Tokenizer, MatchesThePublishedVectorsAndDecodesThemBack) {
  SKIP_WITHOUT_TEST_DATA();
  constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
  const std::pair<std::string, std::string> cases[] = {{"ggml-vocab-gpt-2.gguf", "ggml-vocab-gpt-2.gguf"},
                                                       {"ggml-vocab-phi-3.gguf", "ggml-vocab-phi-3.gguf"},
                                                       {"phi-3-mini", "ggml-vocab-phi-3.gguf"}};
  for (const auto& [model, vectors] : cases) {
    const Tokenizer tokenizer = shared_tokenizer(model);
    std::stringstream inputs;
    inputs << std::ifstream(test::data_folder() / "tokenizers" / (vectors + ".inp"), std::ios::binary).rdbuf();
    std::ifstream outputs(test::data_folder() / "tokenizers" / (vectors + ".out"));
    std::string_view rest = inputs.view();
    ASSERT_FALSE(rest.empty());
    for (std::string line; std::getline(outputs, line);) {
      const std::string_view text = rest.substr(0, rest.find(kSeparator));
      rest.remove_prefix(text.size() + kSeparator.size());
      const Ids ids = encode_plain(tokenizer, text);
      EXPECT_EQ(ids.empty() ? "" : fmt::format(" {}", fmt::join(ids, " ")), line) << model << ": " << text;
      EXPECT_EQ(tokenizer.decode(ids), text) << model;
    }
    EXPECT_EQ(rest, "");
  }
}

TEST(Tokenizer, KeepsBytesThatAreNotUtf8) {
  SKIP_WITHOUT_TEST_DATA();
  using std::string_literals::operator""s;
  const std::string text = "a\xFF b\xE4\xB8 \0\x80\xED\xA0\x80z\xF0"s;
  for (const char* model : {"ggml-vocab-gpt-2.gguf", "ggml-vocab-phi-3.gguf", "phi-3-mini"}) {
    const Tokenizer tokenizer = shared_tokenizer(model);
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(text)), text) << model;
  }
}

TEST(Tokenizer, StreamsACharacterOnlyOnceItsLastTokenHasCome) {
  const Tokenizer tokenizer = tokenizer_of_json(
      R"({"decoder": {"type": "ByteLevel"}, "model": {"vocab": {"ðŁ": 0, "Į": 1, "į": 2}, "merges": []}})");
  Utf8Stream stream;
  EXPECT_EQ(stream.push(tokenizer.bytes_of(0)), "");
  EXPECT_EQ(stream.push(tokenizer.bytes_of(1)), "");
  EXPECT_EQ(stream.push(tokenizer.bytes_of(2)), "🌍");
}

TEST(Tokenizer, DecodesAsTheFileSays) {
  const struct {
    std::string decoder;
    std::vector<std::string> tokens;
    std::string text;
  } cases[] = {
      {"null", {"a", "b"}, "a b"},
      {R"({"type": "ByteLevel"})", {"Ġa", "Ã", "©Ċ"}, " aé\n"},
      {R"({"type": "Metaspace", "replacement": "▁"})", {"▁a", "b", "▁c"}, "ab c"},
      {R"({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never"})", {"▁a", "▁c"}, " a c"},
      {R"({"type": "WordPiece"})", {"a", "##b", ",", "c"}, "ab, c"},
      {R"({"type": "WordPiece", "cleanup": false})", {"a", ","}, "a ,"},
      {R"({"type": "BPEDecoder", "suffix": "</w>"})", {"a", "b</w>", "c</w>"}, "ab c"},
      {R"({"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
           {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]})",
       {"▁▁a", "<0xC3>", "<0xA9>", "▁b"},
       " aé b"},
  };
  for (const auto& [decoder, tokens, text] : cases) {
    const Tokenizer tokenizer = tokenizer_of_json(fmt::format(
        R"({{"decoder": {}, "model": {{"vocab": [["{}", -1]]}}}})", decoder, fmt::join(tokens, R"(", -1], [")")));
    Ids ids;
    for (const std::string& token : tokens) ids.push_back(tokenizer.find(token).value_or(-1));
    EXPECT_EQ(tokenizer.decode(ids), text) << decoder;
  }
}

TEST(Tokenizer, LeavesOutSpecialTokensAndIdsPastTheVocabulary) {
  const Tokenizer tokenizer = tokenizer_of_json(kSmallJson);
  const Ids ids = {0, 4, 10, 11, -1, 8};
  EXPECT_EQ(tokenizer.decode(ids), "ab<b>é");
  EXPECT_EQ(tokenizer.decode(ids, /*spell_special=*/true), "<s>ab<b>é");
  EXPECT_EQ(tokenizer.bytes_of(11), "");
}

TEST(Tokenizer, ReadsNoControlTokenOutOfALiteralRange) {
  const Tokenizer tokenizer = tokenizer_of_json(kSmallJson);
  EXPECT_THAT(encode_plain(tokenizer, "<s><s><s>", {{3, 6}}), ElementsAre(0, 5, 6, 7, 0));
  EXPECT_THAT(encode_plain(tokenizer, "<s>", {{2, 3}}), ElementsAre(5, 6, 7));
  EXPECT_THAT(encode_plain(tokenizer, "<s>", {{1, 1}}), ElementsAre(0));
  // An added token that is ordinary text is still found.
  EXPECT_THAT(encode_plain(tokenizer, "<b>", {{0, 3}}), ElementsAre(10));

  // Normalising turns the wide brackets into a token's spelling, and moves the range.
  const std::string user = "＜|GO|＞";
  EXPECT_THAT(encode_plain(tokenizer, user), ElementsAre(9));
  EXPECT_THAT(encode_plain(tokenizer, "ａ<|go|>" + user + "<|go|>", {{9, 9 + user.size()}}),
              ElementsAre(2, 9, 5, 1, 1, 1, 1, 7, 9));
}

TEST(Tokenizer, SpellsNoControlTokenWithPieces) {
  for (const char* model : {R"({"vocab": [["<s>", 0], ["<", -5], ["s", -5], [">", -5]]})",
                            R"({"vocab": {"<s>": 0, "<": 1, "s": 2, ">": 3, "s>": 4}, "merges": ["s >", "< s>"],
                                "ignore_merges": true})"}) {
    const Tokenizer tokenizer = tokenizer_of_json(
        fmt::format(R"({{"added_tokens": [{{"id": 0, "content": "<s>", "special": true}}], "model": {}}})", model));
    const Ids ids = encode_plain(tokenizer, "<s>", {{0, 3}});
    EXPECT_THAT(ids, Not(Contains(0))) << model;
    EXPECT_GE(ids.size(), 2) << model;
  }
}

TEST(Tokenizer, ReadsOlderFoldersHoweverTheyWereSaved) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const Tokenizer words =
        tokenizer_of({{"config.json", R"({"model_type": "bert"})"},
                      {"vocab.txt", fmt::format("\xEF\xBB\xBF[UNK]{0}[CLS]{0}[SEP]{0}cafe{0}##s{0}!{0}", end)}});
    EXPECT_THAT(words.encode("Cafés! tea"), ElementsAre(1, 3, 4, 5, 0, 2));

    const Tokenizer merges = tokenizer_of({{"tokenizer_config.json", R"({"tokenizer_class": "GPT2Tokenizer"})"},
                                           {"added_tokens.json", R"({"<new>": 4})"},
                                           {"vocab.json", R"({"a": 0, "Ġ": 1, "Ġa": 2, "<|endoftext|>": 3})"},
                                           {"merges.txt", fmt::format("#version: 0.2{0}Ġ a{0}", end)}});
    EXPECT_THAT(merges.encode("a a<new><|endoftext|>"), ElementsAre(0, 2, 4, 3));
    EXPECT_THAT(merges.end_tokens(), ElementsAre(3));
  }
}

TEST(Tokenizer, SaysWhatIsWrongWithAFile) {
  const struct {
    const char *old, *replacement, *cause;
  } cases[] = {
      {R"("BPE")", R"("Morse")", "Morse"},
      {"NFKC", "Rot13", "Rot13"},
      {"Split", "UnicodeScripts", "UnicodeScripts"},
      {"Fuse", "CTC", "CTC"},
      {"BertProcessing", "Other", "Other"},
      {"[a-z]+", "[a-z", "regular expression"},
      {"[a-z]+", "[[:alpha:]]", "[:alpha:]"},
      {R"(["a b"])", R"(["b a"])", "'ba'"},
      {R"(["a b"])", R"(["ab"])", "two tokens"},
      {R"("ab": 4)", R"("ab": -4)", "id -4"},
      {R"("ab": 4)", R"("ab": 4000000000)", "id 4000000000"},
      {R"("ab": 4)", R"("ab" 4)", "line 9"},
      {R"(["?", 1])", R"(["?", 99])", "below 11"},
  };
  for (const auto& wrong : cases) {
    EXPECT_THAT([&] { tokenizer_of_json(replaced(kSmallJson, wrong.old, wrong.replacement)); },
                fails_with("tokenizer.json: ", wrong.cause));
  }
  EXPECT_THAT([] { tokenizer_of({}); }, fails_with("folder: ", "no tokenizer"));
  EXPECT_THAT([] { tokenizer_of({{"vocab.json", "{}"}}); }, fails_with("merges.txt"));
  EXPECT_THAT([] { tokenizer_of({{"vocab.txt", "a\n"}}); }, fails_with("vocab.txt: ", "tokenizer_class"));
  EXPECT_THAT([] { tokenizer_of({{"tokenizer.model", "IQ== 0\n"}}); }, fails_with("not a SentencePiece model"));
}

TEST(Tokenizer, StopsAnExpressionThatRunsAway) {
  const Tokenizer tokenizer = tokenizer_of_json(replaced(kSmallJson, "[a-z]+", "(a|aa)+$"));
  EXPECT_THAT([&] { tokenizer.encode(std::string(100, 'a') + "b"); }, fails_with("regular expression"));
}

TEST(Tokenizer, SurvivesDamagedFiles) {
  using test::field;
  const std::string pieces = field(1, field(1, "<unk>") + field(3, 2)) + field(1, field(1, "<s>") + field(3, 3)) +
                             field(1, field(1, "▁a")) + field(1, field(1, "b") + field(3, 4));
  const std::string rules = test::bytes_of<uint32_t>({8, 0x60 << 10, 0x100 | 'a', 0});
  const Files files = {{"tokenizer.json", kSmallJson}, {"tokenizer.model", pieces + field(3, field(2, rules))}};
  for (const auto& file : files) {
    const auto use = [&](const Blob& content) {
      const Tokenizer tokenizer = tokenizer_of({{file.first, std::string(content.text())}});
      return tokenizer.decode(tokenizer.encode("ab <s>É\xFF <|go|>"));
    };
    EXPECT_NE(use(test::blob(file.second)), "");
    test::expect_damage_survived(file.second, use);
    for (size_t size = 0; size < file.second.size(); ++size) {
      EXPECT_THAT([&] { use(test::blob(file.second.substr(0, size))); }, fails_with(file.first)) << size;
    }
  }
}

}  // namespace
}  // namespace nybble::text
