#include "text/tokenizer/named_splitters.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <string>

#include "base/error.h"

namespace nybble::text {
namespace {

// Most splitters are a choice among these.
constexpr std::string_view kContraction = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
constexpr std::string_view kLetterRun = R"([^\r\n\p{L}\p{N}]?\p{L}+)";
constexpr std::string_view kDigit = R"(\p{N})";
constexpr std::string_view kThreeDigits = R"(\p{N}{1,3})";
constexpr std::string_view kSymbolRun = R"( ?[^\s\p{L}\p{N}]+[\r\n]*)";
constexpr std::string_view kSymbolsAndSlashes = R"( ?[^\s\p{L}\p{N}]+[\r\n/]*)";
constexpr std::string_view kSpaceRun = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kSpacesToLineEnd = R"(\s*[\r\n]|\s+(?!\S)|\s+)";
constexpr std::string_view kKanaAndHan = R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)";
constexpr std::string_view kDeepSeek3Words = R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)";
constexpr std::string_view kPunctuationRun = R"( ?[\p{P}\p{S}]+[\r\n]*)";
constexpr std::string_view kBloomWords = R"( ?[^(\s|.,!?\x{2026}\x{3002}\x{FF0C}\x{3001}\x{964}\x{6D4}\x{60C})]+)";

// Digits in threes, counted from the right. Only a number's first group looks ahead, which keeps the time linear.
constexpr std::string_view kThousands = R"((?<=\p{N})\p{N}{3}|\p{N}{1,3}(?=(?:\p{N}{3})*+(?!\p{N})))";
// Only that first group, and only of a number that ends a word.
constexpr std::string_view kLeadingThousands = R"((?<!\d)\d{1,3}(?=(?:\d{3})*+\b))";

constexpr std::string_view kJais2Spaces =
    R"(\s*[\r\n]+|\s{512}(?!\S)|\s{256}(?!\S)|\s{128}(?!\S)|\s{64}(?!\S)|\s{32}(?!\S)|\s{16}(?!\S)|\s{8}(?!\S))"
    R"(|\s{4}(?!\S)|\s{1,2}(?!\S)|\s)";
constexpr std::string_view kYoutuScripts =
    R"([\x{AC00}-\x{D7A3}\x{3131}-\x{318E}]+|[\x{FF01}\x{2026}\x{201C}\x{201D}\x{2018}\x{2019}\x{2014}\x{FF1A}\x{FF1B})"
    R"(\x{FF0C}\x{3001}-\x{303F}\x{FE30}-\x{FE4F}]+|[\x{3105}-\x{312F}]+)";
constexpr std::string_view kAfmoeScripts =
    R"([\x{4E00}-\x{9FFF}\x{3400}-\x{4DBF}\x{F900}-\x{FAFF}\x{3040}-\x{30FF}\x{FF65}-\x{FF9F}\x{2F00}-\x{2FDF})"
    R"(\x{E40}-\x{EFF}\x{1780}-\x{17FF}\x{1000}-\x{109F}\x{AA60}-\x{AA7F}\x{A9E0}-\x{A9FF}\x{AC00}-\x{D7AF})"
    R"(\x{1100}-\x{11FF}]+)";

std::string one_of(std::initializer_list<std::string_view> choices) {
  return fmt::format("{}", fmt::join(choices, "|"));
}

// A new word starts at each capital.
std::string cased_words(std::string_view ending) {
  return fmt::format("{0}{1}*{2}+{3}|{0}{1}+{2}*{3}", R"([^\r\n\p{L}\p{N}]?)", R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                     R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", ending);
}

// Most of the letters that have a case. No Unicode property gives exactly DeepSeek's choice.
constexpr std::string_view kDeepSeekLetters =
    R"(\s?[A-Za-z)"
    R"(\x{B5}\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{1BA}\x{1BC}-\x{1BF}\x{1C4}-\x{293}\x{295}-\x{2AF})"
    R"(\x{370}-\x{373}\x{376}\x{377}\x{37B}-\x{37D}\x{37F}\x{386}\x{388}-\x{38A}\x{38C}\x{38E}-\x{3A1})"
    R"(\x{3A3}-\x{3F5}\x{3F7}-\x{481}\x{48A}-\x{52F}\x{531}-\x{556}\x{10A0}-\x{10C5}\x{13A0}-\x{13F5})"
    R"(\x{13F8}-\x{13FD}\x{1C90}-\x{1CBA}\x{1CBD}-\x{1CBF}\x{1D00}-\x{1D2B}\x{1D6B}-\x{1D77}\x{1D79}-\x{1D9A})"
    R"(\x{1E00}-\x{1F15}\x{1F18}-\x{1F1D}\x{1F20}-\x{1F45}\x{1F48}-\x{1F4D}\x{1F50}-\x{1F57}\x{1F59}\x{1F5B})"
    R"(\x{1F5D}\x{1F5F}-\x{1F7D}\x{1F80}-\x{1FB4}\x{1FB6}-\x{1FBC}\x{1FBE}\x{1FC2}-\x{1FC4}\x{1FC6}-\x{1FCC})"
    R"(\x{1FD0}-\x{1FD3}\x{1FD6}-\x{1FDB}\x{1FE0}-\x{1FEC}\x{1FF2}-\x{1FF4}\x{1FF6}-\x{1FFC}\x{2102}\x{2107})"
    R"(\x{210A}-\x{2113}\x{2115}\x{2119}-\x{211D}\x{2124}\x{2126}\x{2128}\x{212A}-\x{212D}\x{212F}-\x{2134})"
    R"(\x{2139}\x{213C}-\x{213F}\x{2145}-\x{2149}\x{214E}\x{2183}\x{2184}\x{2C00}-\x{2C7B}\x{2C7E}-\x{2CE4})"
    R"(\x{2CEB}-\x{2CEE}\x{2CF2}\x{2CF3}\x{A640}-\x{A66D}\x{A680}-\x{A69B}\x{A722}-\x{A76F}\x{A771}-\x{A787})"
    R"(\x{A78B}-\x{A78E}\x{AB70}-\x{ABBF}\x{FB00}-\x{FB06}\x{FB13}-\x{FB17}\x{FF21}-\x{FF3A}\x{FF41}-\x{FF5A})"
    R"(\x{10400}-\x{1044F}\x{104B0}-\x{104D3}\x{104D8}-\x{104FB}\x{10C80}-\x{10CB2}\x{10CC0}-\x{10CF2})"
    R"(\x{118A0}-\x{118DF}\x{1E900}-\x{1E943})"
    R"(]+)";
constexpr std::string_view kDeepSeekPunctuation =
    R"(\s?[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3000}-\x{3002}]+)";
constexpr std::string_view kDeepSeekScripts = R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)";

// The names and flags are llama.cpp's.
std::vector<NamedSplitter> make_named_splitters() {
  const std::string llama3 = one_of({kContraction, kLetterRun, kThreeDigits, kSymbolRun, kSpaceRun});
  const std::string qwen2 = one_of({kContraction, kLetterRun, kDigit, kSymbolRun, kSpaceRun});
  const std::string cased = cased_words(fmt::format("{}?", kContraction));
  const std::string gpt4o = one_of({cased, kThreeDigits, kSymbolsAndSlashes, kSpaceRun});
  const std::string tekken = one_of({cased_words(""), kDigit, kSymbolsAndSlashes, kSpaceRun});
  const std::string deepseek3 = one_of({kDeepSeek3Words, kPunctuationRun, kSpaceRun});

  enum Flags : uint8_t { plain, whole_words, with_bos, whole_words_with_bos };
  std::vector<NamedSplitter> splitters;
  const auto add = [&](std::vector<std::string_view> names, std::initializer_list<std::string_view> expressions,
                       Flags flags = plain) {
    splitters.push_back({std::move(names), std::vector<std::string>(expressions.begin(), expressions.end()),
                         flags == whole_words || flags == whole_words_with_bos, flags >= with_bos});
  };
  add({"gpt-2", "a.x-4.0", "exaone4", "gigachat", "granite-docling", "jais", "jina-de", "jina-es", "jina-v1-en",
       "jina-v2-code", "jina-v2-de", "jina-v2-es", "mellum", "modern-bert", "mpt", "olmo", "phi-2", "roberta-bpe",
       "trillion"},
      {kGpt2Expression});
  add({"smollm", "starcoder", "codeshell", "command-r", "exaone", "mellum2", "minerva-7b", "refact"},
      {kDigit, kGpt2Expression});
  add({"falcon"}, {R"([\p{P}$+<=>^~|`]+)", kGpt2Expression, "[0-9][0-9][0-9]"});
  add({"chameleon"},
      {"<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", R"([\t\n]| {4}| {2})", kDigit, R"([\p{P}!-/:-@\[-`{-~])",
       kGpt2Expression},
      with_bos);
  add({"bloom", "gpt3-finnish", "poro-chat"}, {kBloomWords});
  add({"viking"}, {kBloomWords, kDigit});

  add({"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "jina-v5-nano", "lfm2", "midm-2.0"}, {llama3},
      whole_words_with_bos);
  add({"glm4", "glm5"}, {llama3}, whole_words);
  add({"dbrx", "smaug-bpe", "chatglm-bpe"}, {llama3});
  add({"jais-2"}, {one_of({kContraction, kLetterRun, kThreeDigits, kSymbolRun, kJais2Spaces})});
  add({"k2-horizon"}, {one_of({kContraction, R"([^\r\n\p{L}\p{N}]?[\p{L}\p{M}\x{200C}\x{200D}]+)", kThreeDigits,
                               kSymbolRun, kSpaceRun})});
  add({"minicpm5"}, {kThreeDigits, llama3}, whole_words);

  add({"qwen2", "deepseek-r1-qwen", "domyn-edge", "f2llmv2", "grok-2", "hunyuan", "kormo", "megrez", "solar-open",
       "stablelm2"},
      {qwen2});
  add({"qwen35"}, {one_of({kContraction, R"([^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+)", kDigit,
                           R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)", kSpaceRun})});
  add({"bailingmoe", "bailingmoe2", "llada-moe"},
      {one_of({kContraction, kLetterRun, kDigit, kSymbolRun, kSpacesToLineEnd})});
  add({"exaone-moe"}, {one_of({kContraction, R"([^\r\n\p{L}\p{N}]?\p{L}[\p{L}\p{M}]*+(?: \p{L}[\p{L}\p{M}]*+)*+)",
                               kDigit, R"( ?[^\s\p{L}\p{N}]+[\r\n/]?)", kSpacesToLineEnd})});
  add({"laguna"}, {R"([^\n]+|\n+)", qwen2});
  add({"seed-coder"}, {one_of({kContraction, kLetterRun, kDigit, R"( ?[^\s\p{L}\p{N}]+)", kSpaceRun})});
  add({"ufakzeka"}, {one_of({kLetterRun, kDigit, kSymbolRun, kSpaceRun})});

  add({"tekken", "pixtral", "nemotron-3.5-embed"}, {tekken}, whole_words_with_bos);
  add({"tekken-num3"}, {one_of({cased_words(""), kThousands, kSymbolsAndSlashes, kSpaceRun})}, whole_words_with_bos);
  add({"gpt-4o", "kanana2", "llama4", "minimax-m2", "talkie"}, {gpt4o});
  add({"granite-embed-multi-97m", "inkling2"}, {gpt4o}, whole_words);
  add({"tiny_aya", "cohere2moe"}, {kLeadingThousands, gpt4o});
  add({"youtu"}, {one_of({kYoutuScripts, kKanaAndHan}), one_of({cased, kDigit, kSymbolsAndSlashes, kSpaceRun})},
      whole_words);
  add({"flint"}, {kThreeDigits, kKanaAndHan, one_of({cased, kPunctuationRun, kSpaceRun})});

  add({"deepseek-llm"},
      {R"([\r\n])", kDeepSeekLetters, kDeepSeekPunctuation, R"(\s+$)", kDeepSeekScripts, R"(\p{N}+)"});
  add({"deepseek-coder"}, {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekScripts, kDigit});
  add({"deepseek-v3", "hunyuan-dense", "hy_v4", "joyai-llm"}, {kThreeDigits, kKanaAndHan, deepseek3});
  add({"spark2_5"},
      {kThreeDigits, kKanaAndHan, one_of({kDeepSeek3Words, R"( ?[\p{P}\p{S}]+|[\r\n]|\s+(?!\S)|\s+)"}), kDigit});
  add({"afmoe"}, {kThousands, kAfmoeScripts, deepseek3});

  // Their tokens span several words.
  add({"superbpe"}, {kThousands});
  add({"zonos3"}, {one_of({kThreeDigits, R"( ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S))"})});
  return splitters;
}

}  // namespace

const NamedSplitter& NamedSplitter::find(std::string_view name) {
  static const std::vector<NamedSplitter> splitters = make_named_splitters();
  for (const NamedSplitter& splitter : splitters) {
    if (std::ranges::count(splitter.names, name) != 0) return splitter;
  }
  fail("its splitter (tokenizer.ggml.pre) is '{}', which nybble does not support. Use the model's Hugging Face folder.",
       printable(name));
}

void NamedSplitter::add_to(Splitter& splitter) const {
  for (const std::string& expression : expressions) splitter.add_split(Pattern::regex(expression));
  splitter.add_byte_level_spelling();
}

}  // namespace nybble::text
