#include <algorithm>
#include <array>
#include <utility>

#include "formats/bytes.h"
#include "formats/text.h"
#include "text/tokenizer/named_splitters.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/sentencepiece.h"

namespace nybble::text {
namespace {

// A GGUF has room for few end tokens, and many converters fill in only one.
constexpr std::string_view kEndSpellings[] = {"<|endoftext|>",
                                              "<|end_of_text|>",
                                              "<|im_end|>",
                                              "<|eot_id|>",
                                              "<|eom_id|>",
                                              "<|eot|>",
                                              "<|eom|>",
                                              "<|end|>",
                                              "<|return|>",
                                              "<|call|>",
                                              "<end_of_turn>",
                                              "<EOT>",
                                              "<|END_OF_TURN_TOKEN|>",
                                              "<｜end▁of▁sentence｜>",
                                              "<|flush|>",
                                              "<|calls|>",
                                              "<end_of_utterance>",
                                              "<turn|>",
                                              "<|tool_response>",
                                              "<|ifm|im_end|>",
                                              "[e~["};
// These end a text only if the file calls them special, since other vocabularies have some of them as plain text. The
// later ones pad or part the files that a model for code reads.
constexpr std::string_view kSpecialEndSpellings[] = {"</s>",
                                                     "<eos>",
                                                     "[EOS]",
                                                     "[EOT]",
                                                     "_<EOT>",
                                                     "<|fim_pad|>",
                                                     "<fim-pad>",
                                                     "<fim_pad>",
                                                     "<PAD>",
                                                     "[PAD]",
                                                     "<|fim_repo|>",
                                                     "<|repo_name|>",
                                                     "<fim-repo>",
                                                     "<REPO>",
                                                     "<reponame>",
                                                     "<|file_sep|>",
                                                     "<|plamo:file_separator|>"};

// Their merges are of characters, with a mark for each space, and not of bytes.
constexpr auto kSpaceMarkingSplitters = std::to_array({"gemma4", "granite-embed-multi-311m", "sarvam-moe"});

// The strings lie in order in the mapped file, and are not needed again.
void release_strings(const std::vector<std::string_view>& strings) {
  if (strings.empty()) return;
  release_mapped_pages(std::as_bytes(std::span(strings.front().data(), strings.back().data())));
}

// GGUF marks the pieces that start a word, where WordPiece marks those that continue one.
std::string word_piece_spelling(std::string_view spelling, bool is_normal) {
  if (spelling.starts_with(kSpaceMark)) return std::string(spelling.substr(kSpaceMark.size()));
  const bool is_reserved = spelling.size() > 2 && spelling.starts_with('[') && spelling.ends_with(']');
  return (is_normal && !is_reserved ? "##" : "") + std::string(spelling);
}

class GgufVocabularyReader {
 public:
  GgufVocabularyReader(const Gguf& gguf, Pipeline& pipeline)
      : gguf_(gguf), pipeline_(pipeline), vocabulary_(pipeline.vocabulary) {}

  void read() {
    const auto model = setting<std::string>("model", "no_vocab");
    if (model == "no_vocab" || model == "none") {
      fail("{}: it has no tokenizer, so it takes token ids but no text. Use a GGUF that has a vocabulary.",
           gguf_.name());
    }
    if (model == "llama" || model == "t5") return read_sentencepiece(/*is_unigram=*/model == "t5");
    if (model == "gemma4" || (model == "gpt2" && matches_any(setting<std::string>("pre", ""), kSpaceMarkingSplitters)))
      return read_space_marked_merges(/*always_adds_bos=*/model == "gemma4");
    if (model == "gpt2") return read_byte_level();
    if (model == "bert") return read_word_piece();
    fail(
        "{}: its tokenizer is '{}', but nybble reads only llama, gpt2, gemma4, bert and t5. Use the model's Hugging "
        "Face "
        "folder.",
        gguf_.name(), printable(model));
  }

 private:
  static std::string key(std::string_view name) { return fmt::format("tokenizer.ggml.{}", name); }

  template <class T>
  T setting(std::string_view name, T fallback) const {
    return gguf_.get_or<T>(key(name), std::move(fallback));
  }

  template <class T>
  std::vector<T> per_token(std::string_view name, T fallback, size_t count) const {
    auto values = gguf_.has(key(name)) ? gguf_.get<std::vector<T>>(key(name)) : std::vector<T>(count, fallback);
    if (values.size() != count) {
      fail("{}: '{}' has {} entries for {} tokens. Download or convert the file again.", gguf_.name(), key(name),
           values.size(), count);
    }
    return values;
  }

  // Converters write -1, in either signedness, for a token that the model lacks.
  TokenId token(std::string_view role, TokenId fallback = kNoToken) const {
    const std::string name = fmt::format("{}_token_id", role);
    const auto id = setting<int64_t>(name, vocabulary_.has(fallback) ? fallback : kNoToken);
    if (id == kNoToken || id == UINT32_MAX) return kNoToken;
    if (!vocabulary_.has(id)) {
      fail("{}: '{}' is {}, but there are {} tokens. Download or convert the file again.", gguf_.name(), key(name), id,
           vocabulary_.size());
    }
    return static_cast<TokenId>(id);
  }

  // Fills the vocabulary, and gives its added tokens.
  std::vector<AddedToken> read_tokens(bool is_word_piece = false) {
    const auto spellings = gguf_.get<std::vector<std::string_view>>(key("tokens"));
    if (spellings.empty()) fail("{}: its vocabulary is empty. Download or convert the file again.", gguf_.name());
    constexpr auto kNormal = static_cast<int64_t>(PieceType::normal);
    const std::vector<int64_t> types = per_token("token_type", kNormal, spellings.size());
    in_context(gguf_.name(), [&] {
      for (int64_t id = 0; id < std::ssize(spellings); ++id) {
        vocabulary_.set(id, is_word_piece ? word_piece_spelling(spellings[id], types[id] == kNormal) : spellings[id]);
      }
    });
    release_strings(spellings);
    return added_tokens_by_type(types, vocabulary_);
  }

  // Also adds them to `added`, as old files call them normal or user-defined.
  void read_end_tokens(TokenId default_eos, std::vector<AddedToken>& added) {
    std::vector<TokenId> ids = {token("eos", default_eos), token("eot"), token("eom")};
    for (const std::string_view role : {"fim_pad", "fim_rep", "fim_sep"}) {
      const auto id = setting<int64_t>(fmt::format("{}_token_id", role), kNoToken);
      if (vocabulary_.has(id)) ids.push_back(static_cast<TokenId>(id));
    }
    const auto has = [&](std::string_view spelling) { return vocabulary_.find(spelling) != kNoToken; };
    // In Gemma 4 and PLaMo, </s> closes a tag of HTML.
    const bool has_html = has("<|tool_response>") || has("<|plamo:eos|>");
    for (const AddedToken& token : added) {
      if (!token.special || (has_html && token.spelling == "</s>")) continue;
      if (std::ranges::count(kSpecialEndSpellings, token.spelling) != 0) ids.push_back(static_cast<TokenId>(token.id));
    }
    // Where one of these ends the turn, <|end|> closes a message within it.
    const bool has_return = has("<|return|>") || has("<|flush|>");
    for (const std::string_view spelling : kEndSpellings) {
      if (spelling == "<|end|>" && has_return) continue;
      ids.push_back(vocabulary_.find(spelling));
      if (ids.back() != kNoToken) added.push_back({std::string(spelling), ids.back(), /*special=*/true});
    }
    std::vector<TokenId>& ends = pipeline_.end_tokens;
    for (const TokenId id : ids) {
      if (id != kNoToken && std::find(ends.begin(), ends.end(), id) == ends.end()) ends.push_back(id);
    }
  }

  void set_surroundings(TokenId bos, bool adds_bos, TokenId eos, bool adds_eos) {
    if (bos != kNoToken) pipeline_.bos = bos;
    if (bos != kNoToken && adds_bos) pipeline_.prefix = {bos};
    if (eos != kNoToken && adds_eos) pipeline_.suffix = {eos};
  }

  // GGUF has no place for a token's flags, and Phi-3's chat template relies on this one.
  void restore_phi3_stripping(std::vector<AddedToken>& added) const {
    const std::string name = lower_case(gguf_.get_or<std::string>("general.name", ""));
    const bool is_phi3 = gguf_.get_or<std::string>("general.architecture", "") == "phi3" || contains(name, "phi-3") ||
                         contains(name, "phi3");
    if (!is_phi3) return;
    for (AddedToken& token : added) {
      token.strips_right = token.spelling != "<unk>" && token.spelling != "<s>" && token.spelling != "<|endoftext|>";
    }
  }

  // Ollama's older files have it in Base64, as a list of letters.
  std::string character_map() const {
    constexpr std::string_view kName = "precompiled_charsmap";
    if (!gguf_.is_text(key(kName))) {
      const auto bytes = setting<std::vector<int64_t>>(kName, {});
      return {bytes.begin(), bytes.end()};
    }
    std::string letters;
    for (const std::string_view letter : setting<std::vector<std::string_view>>(kName, {})) letters += letter;
    std::optional<std::string> bytes = from_base64(letters);
    if (!bytes) fail("{}: '{}' is not Base64. Download or convert the file again.", gguf_.name(), key(kName));
    return *std::move(bytes);
  }

  void read_normalizer(bool is_bert = false) {
    if (setting("normalizer.nfc", false)) pipeline_.normalizer.add_normal_form(NormalForm::nfc);
    const bool lower = setting("normalizer.lowercase", is_bert);
    pipeline_.normalizer.add_bert({.clean_text = is_bert,
                                   .isolate_ideographs = is_bert,
                                   .lower_case = lower,
                                   .strip_accents = setting("normalizer.strip_accents", is_bert && lower)});
  }

  void read_sentencepiece(bool is_unigram) {
    std::vector<AddedToken> added = read_tokens();
    const TokenId eos = token("eos", is_unigram ? 1 : 2);
    read_end_tokens(eos, added);
    restore_phi3_stripping(added);
    read_normalizer();
    const auto scheme = setting<std::string>("metaspace.prepend_scheme", "always");
    if (scheme != "always" && scheme != "first" && scheme != "never")
      fail("{}: '{}' must be always, first or never. Convert the model again.", gguf_.name(),
           key("metaspace.prepend_scheme"));
    // Gemma puts no space in front, which Ollama's files do not say.
    const bool is_gemma = gguf_.get_or<std::string>("general.architecture", "").starts_with("gemma");
    SentencePieceModel model = {
        .is_unigram = is_unigram,
        .scores = per_token("scores", 0.0, vocabulary_.size()),
        .unknown = token("unknown", is_unigram ? 2 : 0),
        .character_map = character_map(),
        .adds_space_prefix = setting("add_space_prefix", !is_unigram && !is_gemma) && scheme != "never",
        .adds_space_after_tokens = scheme == "always",
        .removes_extra_spaces = setting("remove_extra_whitespaces", false)};
    in_context(gguf_.name(), [&] { set_up_sentencepiece(std::move(model), std::move(added), pipeline_); });
    set_surroundings(token("bos", is_unigram ? kNoToken : 1), setting("add_bos_token", !is_unigram), eos,
                     setting("add_eos_token", is_unigram));
  }

  // The vocabulary has been read.
  const NamedSplitter& named_splitter() const {
    auto name = setting<std::string>("pre", "default");
    // Ollama's Llama 3 files have no name, but their tokens give them away.
    if (name == "default" && vocabulary_.find("<|start_header_id|>") == 128'006) name = "llama-bpe";
    if (name == "default") {
      fail(
          "{}: it does not name its splitter ('{}'), as GGUF files from before May 2024 do not. Use a newer "
          "conversion, or the model's Hugging Face folder.",
          gguf_.name(), key("pre"));
    }
    return *in_context(gguf_.name(), [&] { return &NamedSplitter::find(name); });
  }

  void read_byte_level() {
    std::vector<AddedToken> added = read_tokens();
    const NamedSplitter& splitter = named_splitter();
    read_normalizer();
    splitter.add_to(pipeline_.splitter);
    pipeline_.detokenizer.add_byte_level();

    read_merges(std::move(added), {.ignore_merges = splitter.ignore_merges});
    set_surroundings(token("bos"), setting("add_bos_token", splitter.adds_bos), token("eos"),
                     setting("add_eos_token", false));
  }

  // Gemma 4 needs its BOS, though the first files of it said otherwise.
  void read_space_marked_merges(bool always_adds_bos) {
    std::vector<AddedToken> added = read_tokens();
    read_normalizer();
    pipeline_.normalizer.add_replacement(Pattern::literal(" "), std::string(kSpaceMark));
    pipeline_.detokenizer.add_sentencepiece(/*drops_first_space=*/false);
    read_merges(std::move(added), {.fallback = {.bytes = true, .unknown = token("unknown")}});
    set_surroundings(token("bos"), setting("add_bos_token", false) || always_adds_bos, token("eos"),
                     setting("add_eos_token", false));
  }

  void read_merges(std::vector<AddedToken> added, const BpeOptions& options) {
    read_end_tokens(kNoToken, added);
    pipeline_.set_added_tokens(std::move(added));
    const auto lines = gguf_.get<std::vector<std::string_view>>(key("merges"));
    pipeline_.encode_word = in_context(gguf_.name(), [&] {
      MergeTable merges(vocabulary_, lines.size());
      for (const std::string_view line : lines) merges.add(line);
      return ranked_bpe(vocabulary_, std::move(merges), options);
    });
    release_strings(lines);
  }

  void read_word_piece() {
    read_normalizer(/*is_bert=*/true);
    pipeline_.splitter.add_bert();
    pipeline_.detokenizer.add_spaces_between("##");
    pipeline_.detokenizer.add_word_piece_cleanup();
    pipeline_.set_added_tokens(read_tokens(/*is_word_piece=*/true));

    const TokenId unknown = token("unknown", vocabulary_.find("[UNK]"));
    if (unknown == kNoToken) {
      fail("{}: '{}' is missing. Convert the model again.", gguf_.name(), key("unknown_token_id"));
    }
    pipeline_.encode_word = word_piece(vocabulary_, {.unknown = unknown});
    // The format itself misspells "separator".
    set_surroundings(token("cls", token("bos", vocabulary_.find("[CLS]"))), true,
                     token("seperator", vocabulary_.find("[SEP]")), true);
  }

  const Gguf& gguf_;
  Pipeline& pipeline_;
  Vocabulary& vocabulary_;
};

}  // namespace

void read_gguf_vocabulary(const Gguf& gguf, Pipeline& pipeline) { GgufVocabularyReader(gguf, pipeline).read(); }

void refuse_unread_vocabulary_keys(const Gguf& gguf) {
  constexpr std::string_view kPrefix = "tokenizer.ggml.";
  constexpr auto kHarmless =
      std::to_array<const char*>({// Tokens that are named, but are not put around one text
                                  "*_token_id", "*_token_ids", "add_*_token", "suppress_tokens", "token_type_count",
                                  // Of another kind of vocabulary
                                  "pre", "merges", "scores", "add_space_prefix",
                                  // Decoded text is never tidied.
                                  "clean_spaces"});
  const auto is_harmless = [&](std::string_view key) {
    if (!key.starts_with(kPrefix) || matches_any(key.substr(kPrefix.size()), kHarmless)) return true;
    if (gguf.is_array(key)) return false;
    return gguf.is_text(key) ? gguf.get<std::string_view>(key) == "never" : gguf.get<double>(key) == 0;
  };
  in_context(gguf.name(),
             [&] { refuse_settings(gguf.unread(is_harmless), "key", "Use the model's Hugging Face folder."); });
}

}  // namespace nybble::text
