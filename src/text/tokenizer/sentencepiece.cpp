#include "text/tokenizer/sentencepiece.h"

#include <utility>

#include "formats/bytes.h"
#include "formats/protobuf.h"
#include "formats/sniff.h"
#include "text/tokenizer/readers.h"

namespace nybble::text {
namespace {

// The numbers below are the fields of sentencepiece_model.proto.
struct ModelProto {
  SentencePieceModel model = {.is_unigram = true, .sums_in_floats = true, .removes_extra_spaces = true};
  std::vector<int64_t> types;
  int64_t bos = 1;
  int64_t eos = 2;

  void read_piece(std::string_view message, Vocabulary& vocabulary) {
    std::string_view spelling;
    double score = 0;
    auto type = static_cast<int64_t>(PieceType::normal);
    protobuf::for_each_field(message, [&](const protobuf::Field& field) {
      if (field.tag == 1) spelling = field.bytes();
      if (field.tag == 2) score = field.real();
      if (field.tag == 3) type = field.integer();
    });
    if (type == static_cast<int64_t>(PieceType::unknown)) model.unknown = vocabulary.size();
    vocabulary.set(vocabulary.size(), spelling);
    model.scores.push_back(score);
    types.push_back(type);
  }

  void read_trainer(const protobuf::Field& field) {
    constexpr int64_t kUnigram = 1;
    constexpr int64_t kBpe = 2;
    if (field.tag == 3) {
      if (field.integer() != kUnigram && field.integer() != kBpe) refuse("whole words or single characters");
      model.is_unigram = field.integer() == kUnigram;
    }
    if (field.tag == 24 && field.integer() != 0) refuse("treat_whitespace_as_suffix");
    if (field.tag == 41) bos = field.integer();
    if (field.tag == 42) eos = field.integer();
  }

  void read_normalizer(const protobuf::Field& field) {
    if (field.tag == 2) model.character_map = field.bytes();
    if (field.tag == 3) model.adds_space_prefix = field.integer() != 0;
    if (field.tag == 4) model.removes_extra_spaces = field.integer() != 0;
    if (field.tag == 5 && field.integer() == 0) refuse("spaces that are not escaped");
  }

  [[noreturn]] static void refuse(std::string_view feature) {
    fail("it uses {}, which nybble does not support. Put the model's tokenizer.json beside it.", feature);
  }
};

ModelProto parse_model_proto(std::string_view file, Vocabulary& vocabulary) {
  // The pieces come first. Some models have a tiktoken list under the same name.
  if (!file.starts_with('\x0A')) fail("it is not a SentencePiece model. Put the model's tokenizer.json beside it.");
  ModelProto proto;
  bool has_settings = false;
  protobuf::for_each_field(file, [&](const protobuf::Field& part) {
    if (part.tag == 1) proto.read_piece(part.bytes(), vocabulary);
    if (part.tag == 2) protobuf::for_each_field(part.bytes(), [&](const auto& field) { proto.read_trainer(field); });
    if (part.tag == 3) protobuf::for_each_field(part.bytes(), [&](const auto& field) { proto.read_normalizer(field); });
    has_settings |= part.tag == 3;
  });
  if (!has_settings) fail_truncated("its settings are missing");
  return proto;
}

}  // namespace

std::vector<AddedToken> added_tokens_by_type(const std::vector<int64_t>& types, Vocabulary& vocabulary) {
  std::vector<AddedToken> added;
  for (TokenId id = 0; id < std::ssize(types); ++id) {
    const auto is = [&](PieceType type) { return types[id] == static_cast<int64_t>(type); };
    if (is(PieceType::unused)) vocabulary.traits(id) = {.is_special = true, .is_outside = true};
    if (is(PieceType::unknown) || is(PieceType::control) || is(PieceType::user_defined)) {
      added.push_back({std::string(vocabulary.spelling(id)), id, /*special=*/!is(PieceType::user_defined)});
    }
  }
  return added;
}

void set_up_sentencepiece(SentencePieceModel model, std::vector<AddedToken> added, Pipeline& pipeline) {
  const std::string mark(kSpaceMark);
  if (!model.character_map.empty()) {
    std::optional<CharacterMap> map = CharacterMap::parse(model.character_map);
    if (!map) fail_damaged("its character map has the wrong size");
    std::vector<std::string> kept;
    for (const AddedToken& token : added) {
      if (token.is_spelled_normalized) kept.push_back(token.spelling);
    }
    pipeline.normalizer.add_character_map(*std::move(map), std::move(kept));
  }
  if (model.removes_extra_spaces) pipeline.normalizer.add_replacement(Pattern::regex(R"(\A +| (?= |\z))"), "");
  if (model.adds_space_prefix) pipeline.normalizer.add_prefix(mark, !model.adds_space_after_tokens);
  pipeline.normalizer.add_replacement(Pattern::literal(" "), mark);

  pipeline.set_added_tokens(std::move(added));
  const Fallback fallback = {.bytes = true, .unknown = model.unknown};
  pipeline.encode_word = model.is_unigram
                             ? unigram(pipeline.vocabulary, std::move(model.scores), fallback, model.sums_in_floats)
                             : scored_bpe(pipeline.vocabulary, model.scores, fallback);

  pipeline.detokenizer.add_sentencepiece(model.adds_space_prefix);
}

void read_sentencepiece_model(const Blob& file, const TokenizerConfig& config, Pipeline& pipeline) {
  refuse_placeholder(file);
  Vocabulary& vocabulary = pipeline.vocabulary;
  ModelProto proto = in_context(file.name, [&] { return parse_model_proto(file.text(), vocabulary); });
  proto.model.adds_space_prefix = config.flag("add_prefix_space").value_or(proto.model.adds_space_prefix);
  proto.model.adds_space_after_tokens = config.flag("legacy").value_or(true);

  std::vector<AddedToken> added = added_tokens_by_type(proto.types, vocabulary);
  // SentencePiece finds its user-defined pieces after it has marked the spaces, and adds no space after them.
  for (AddedToken& token : added) token.normalized = token.is_spelled_normalized = !token.special;
  in_context(file.name, [&] {
    set_up_sentencepiece(std::move(proto.model), config.with_added_tokens(std::move(added), vocabulary), pipeline);
  });

  const auto token_for = [&](std::string_view role, int64_t own) {
    const TokenId named = config.id_of(role, vocabulary);
    return named == kNoToken && vocabulary.has(own) ? static_cast<TokenId>(own) : named;
  };
  if (const TokenId bos = token_for("bos_token", proto.bos); bos != kNoToken) {
    pipeline.bos = bos;
    if (config.flag("add_bos_token").value_or(true)) pipeline.prefix = {bos};
  }
  if (const TokenId eos = token_for("eos_token", proto.eos); eos != kNoToken) {
    pipeline.end_tokens = {eos};
    if (config.flag("add_eos_token").value_or(false)) pipeline.suffix = {eos};
  }
}

}  // namespace nybble::text
