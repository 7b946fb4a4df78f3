#include "text/tokenizer/class_rules.h"

#include <array>

#include "base/error.h"
#include "formats/text.h"

namespace nybble::text {
namespace {

// Classes, and the model types that have them when no class is named.
constexpr auto kWordPieceFamilies = std::to_array<const char*>(
    {"bert", "distilbert", "mpnet", "electra", "mobilebert", "convbert", "squeezebert", "megatronbert", "nomicbert",
     "ernie", "funnel", "layoutlm", "lxmert", "splinter", "dpr*", "blip"});
constexpr auto kByteLevelFamilies =
    std::to_array<const char*>({"gpt2", "gptneo", "gptneox", "gptj", "codegen", "opt", "phi", "qwen2", "qwen3",
                                "roberta", "bart", "longformer", "led", "mvp", "deberta", "cohere", "whisper"});
constexpr auto kMetaspaceFamilies = std::to_array<const char*>({"xlmroberta", "camembert", "albert"});
constexpr auto kCaseFoldingFamilies = std::to_array<const char*>({"albert", "xlnet", "rembert", "debertav2"});
// transformers takes their tokenizer.json as it is, whatever class they name.
constexpr auto kVerbatimModelTypes = std::to_array<const char*>({"mistral", "ministral", "phi3", "smollm3"});

void set_prefix_space(const Json& root, bool adds_space, Pipeline& pipeline) {
  pipeline.splitter = {};
  if (const std::optional<Json> steps = root.find("pre_tokenizer")) pipeline.splitter.add_from_json(*steps, adds_space);
  if (const std::optional<Json> steps = root.find("decoder")) {
    pipeline.detokenizer = {};
    pipeline.detokenizer.add_from_json(*steps, adds_space);
  }
}

// Nearly every such file has `legacy`, so that counts only where config.json shows that the class does.
bool states_llama_spaces(const TokenizerConfig& config) {
  const std::string model_type = config.model_type();
  if (matches_any(model_type, kVerbatimModelTypes)) return false;
  return config.flag("add_prefix_space").has_value() || (config.flag("legacy").has_value() && !model_type.empty());
}

void set_llama_spaces(const TokenizerConfig& config, Pipeline& pipeline) {
  const bool adds_space = config.flag("add_prefix_space").value_or(true);
  const SpacePrefix where = config.flag("legacy").value_or(false) ? SpacePrefix::always : SpacePrefix::first;
  pipeline.splitter = {};
  pipeline.splitter.add_space_marks(std::string(kSpaceMark), adds_space ? where : SpacePrefix::never);
  pipeline.detokenizer = {};
  pipeline.detokenizer.add_sentencepiece(adds_space);
}

// These classes order their steps each in its own way, so a conflict is refused and not settled.
void require_same_folding(const Json& root, const TokenizerConfig& config, const Normalizer& normalizer) {
  const auto require = [&](const char* key, bool in_effect) {
    if (config.flag(key).value_or(in_effect) == in_effect) return;
    fail(
        "{}: its normalizer contradicts {} in tokenizer_config.json. Load the tokenizer with transformers and save it "
        "again.",
        root.file_name(), key);
  };
  require("do_lower_case", !contains(normalizer.apply("A"), "A"));
  require("keep_accents", normalizer.apply("é") != normalizer.apply("e"));
}

}  // namespace

BertNormalization bert_normalization(const TokenizerConfig& config) {
  return {.isolate_ideographs = config.flag("tokenize_chinese_chars").value_or(true),
          .lower_case = config.flag("do_lower_case").value_or(true),
          .strip_accents = config.flag("strip_accents")};
}

void apply_class_rules(const Json& root, std::string_view type, const TokenizerConfig& config, Normalizer& normalizer,
                       Pipeline& pipeline) {
  if (!config.exists()) return;
  const std::string family = config.family();
  const std::optional<bool> adds_space = config.flag("add_prefix_space");
  if (type == "WordPiece" && matches_any(family, kWordPieceFamilies)) {
    normalizer = {};
    normalizer.add_bert(bert_normalization(config));
  } else if (type == "BPE" && family == "llama") {
    // Llama 3 and DeepSeek have byte-level vocabularies under this name.
    if (!root.at("model").get_or("byte_fallback", false) || !states_llama_spaces(config)) return;
    normalizer = {};
    set_llama_spaces(config, pipeline);
  } else if (type == "BPE" && matches_any(family, kByteLevelFamilies)) {
    if (!matches_any(config.model_type(), kVerbatimModelTypes))
      set_prefix_space(root, adds_space.value_or(false), pipeline);
  } else if (type == "Unigram") {
    if (adds_space.has_value() && matches_any(family, kMetaspaceFamilies))
      set_prefix_space(root, *adds_space, pipeline);
    if (!config.tolerates_unknown() && matches_any(family, kCaseFoldingFamilies))
      require_same_folding(root, config, normalizer);
  }
}

}  // namespace nybble::text
