#include "text/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "formats/companion_files.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/token_places.h"

namespace nybble::text {
namespace {

void read_tokenizer_files(const ModelSource& source, Pipeline& pipeline) {
  const FileOpener& open = source.open_config;
  TokenizerConfig config(source);
  pipeline.splits_special_tokens = config.flag("split_special_tokens").value_or(false);
  if (const std::optional<Blob> json = open("tokenizer.json")) {
    read_tokenizer_json(*json, config, pipeline);
  } else if (const std::optional<Blob> model = open("tokenizer.model")) {
    read_sentencepiece_model(*model, config, pipeline);
  } else if (const std::optional<Blob> vocab = open("vocab.json")) {
    const std::optional<Blob> merges = open("merges.txt");
    if (!merges) fail("{}: there is no merges.txt beside it. Add that, or a tokenizer.json.", vocab->name);
    read_vocab_and_merges(*vocab, *merges, config, pipeline);
  } else if (const std::optional<Blob> words = open("vocab.txt")) {
    read_word_list(*words, config, pipeline);
  } else if (source.saved) {
    fail("{}: it was saved without a tokenizer. Put tokenizer.json beside its source, and quantize that again.",
         source.name);
  } else if (source.open_config && source.open_config("preprocessor_config.json")) {
    fail(
        "{}: it has no tokenizer, and seems to take images or sound. Give those with -i, or put its tokenizer.json "
        "beside it.",
        source.name);
  } else {
    fail("{}: it has no tokenizer. Put the model's tokenizer.json beside it.", source.name);
  }
  if (const TokenId bos = config.id_of("bos_token", pipeline.vocabulary); bos != kNoToken) pipeline.bos = bos;
  if (!pipeline.bos && !pipeline.prefix.empty()) pipeline.bos = pipeline.prefix.front();
  if (const TokenId eos = config.id_of("eos_token", pipeline.vocabulary); eos != kNoToken) pipeline.end_tokens = {eos};
}

}  // namespace

struct Tokenizer::Parts : Pipeline {
  std::string bytes_of(TokenId id, bool is_first, bool is_last) const {
    return detokenizer.apply({std::string(vocabulary.spelling(id)), vocabulary.traits(id).is_added, is_first, is_last});
  }
  bool is_spelled(TokenId id) const { return vocabulary.has(id) && !vocabulary.spelling(id).empty(); }
};

Tokenizer Tokenizer::load(const ModelSource& source, bool lowers_case) {
  const auto parts = std::make_shared<Parts>();
  if (lowers_case) parts->normalizer.add_lower_case();
  if (source.kind == ModelSource::Kind::gguf) {
    const Gguf gguf = Gguf::parse(source.description());
    read_gguf_vocabulary(gguf, *parts);
    if (!tolerates_unknown_settings(source)) refuse_unread_vocabulary_keys(gguf);
  } else {
    read_tokenizer_files(source, *parts);
  }
  return Tokenizer(parts);
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  std::vector<TokenId> ids;
  if (options.add_special) ids = parts_->prefix;
  parts_->encode(text, options.literal, ids);
  if (options.add_special) ids.insert(ids.end(), parts_->suffix.begin(), parts_->suffix.end());
  return ids;
}

std::vector<ByteRange> Tokenizer::locate(std::string_view text, std::span<const TokenId> ids) const {
  std::vector<TokenSpelling> spellings;
  spellings.reserve(ids.size());
  for (const TokenId id : ids) spellings.push_back({bytes_of(id), is_special(id)});
  return locate_tokens(parts_->normalizer, text, std::move(spellings));
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool spell_special) const {
  std::vector<TokenId> shown(ids.begin(), ids.end());
  std::erase_if(shown, [&](TokenId id) { return !parts_->is_spelled(id) || (is_special(id) && !spell_special); });
  std::string text;
  for (size_t i = 0; i < shown.size(); ++i) text += parts_->bytes_of(shown[i], i == 0, i + 1 == shown.size());
  return text;
}

std::string Tokenizer::bytes_of(TokenId id, bool is_first) const {
  return parts_->is_spelled(id) ? parts_->bytes_of(id, is_first, /*is_last=*/false) : "";
}

int64_t Tokenizer::size() const { return parts_->vocabulary.size(); }

bool Tokenizer::is_special(TokenId id) const {
  return parts_->vocabulary.has(id) && parts_->vocabulary.traits(id).is_special;
}

std::optional<TokenId> Tokenizer::find(std::string_view spelling) const {
  const TokenId id = parts_->vocabulary.find(spelling);
  return id == kNoToken ? std::nullopt : std::optional(id);
}

std::optional<TokenId> Tokenizer::bos() const { return parts_->bos; }
std::span<const TokenId> Tokenizer::end_tokens() const { return parts_->end_tokens; }
bool Tokenizer::truncates_left() const { return parts_->truncates_left; }
std::span<const TokenId> Tokenizer::prefix() const { return parts_->prefix; }
std::span<const TokenId> Tokenizer::suffix() const { return parts_->suffix; }

// Only tokenizer.json says. Otherwise the separator's spelling tells the family.
PairLayout Tokenizer::pair_layout() const {
  if (!parts_->pair.empty()) return parts_->pair;
  if (prefix().size() == 1 && suffix().size() == 1) {
    const bool is_roberta = parts_->vocabulary.spelling(suffix().front()) == "</s>";
    return (is_roberta ? roberta_pair : bert_pair)(prefix().front(), suffix().front());
  }
  using Kind = PairPart::Kind;
  PairLayout layout;
  for (const TokenId token : prefix()) layout.push_back({Kind::token, token});
  layout.insert(layout.end(), {{Kind::first_text}, {Kind::second_text}});
  for (const TokenId token : suffix()) layout.push_back({Kind::token, token});
  return layout;
}

}  // namespace nybble::text
