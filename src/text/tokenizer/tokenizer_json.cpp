#include <array>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/class_rules.h"
#include "text/tokenizer/json_vocabulary.h"
#include "text/tokenizer/readers.h"

namespace nybble::text {
namespace {

TokenId token_numbered(const Json& id, const Vocabulary& vocabulary) {
  if (!vocabulary.has(id.as<int64_t>())) id.refuse(fmt::format("a token's id, below {}", vocabulary.size()));
  return static_cast<TokenId>(id.as<int64_t>());
}

TokenId token_spelled(const Json& spelling, const Vocabulary& vocabulary) {
  const TokenId id = vocabulary.find(spelling.as<std::string>());
  if (id == kNoToken) spelling.refuse("a token of the vocabulary");
  return id;
}

// Old files leave it out.
std::string model_type_of(const Json& model, const JsonOutline& outline) {
  if (const std::optional<Json> type = model.find("type")) return type->as<std::string>();
  if (outline.has_scores) return "Unigram";
  if (model.find("merges")) return "BPE";
  return model.find("max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

WordEncoder bpe_of(const Blob& file, const Json& model, const JsonOutline& outline, const Vocabulary& vocabulary) {
  BpeOptions options = {.fallback = {.bytes = model.get_or("byte_fallback", false),
                                     .unknown = vocabulary.find(model.get_or<std::string>("unk_token", "")),
                                     .fuse_unknown = model.get_or("fuse_unk", false)},
                        .ignore_merges = model.get_or("ignore_merges", false),
                        .continuation_prefix = model.get_or<std::string>("continuing_subword_prefix", ""),
                        .word_suffix = model.get_or<std::string>("end_of_word_suffix", "")};
  if (!model.find("merges")) fail("{}: its BPE model has no 'merges'. Download the file again.", file.name);
  return in_context(file.name, [&] {
    MergeTable merges(vocabulary, outline.merges.count(), options.continuation_prefix);
    outline.merges.add_to(merges);
    return ranked_bpe(vocabulary, std::move(merges), std::move(options));
  });
}

WordEncoder word_encoder_of(const Blob& file, const Json& model, JsonOutline outline, const Vocabulary& vocabulary) {
  const std::string type = model_type_of(model, outline);
  if (type == "BPE") return bpe_of(file, model, outline, vocabulary);
  if (type == "WordLevel") return word_level(vocabulary, token_spelled(model.at("unk_token"), vocabulary));
  if (type == "WordPiece") {
    return word_piece(vocabulary, {.unknown = token_spelled(model.at("unk_token"), vocabulary),
                                   .continuation_prefix = model.get_or<std::string>("continuing_subword_prefix", "##"),
                                   .most_characters = model.get_or<int64_t>("max_input_chars_per_word", 100)});
  }
  if (type != "Unigram") model.at("type").refuse("a model that nybble has: BPE, Unigram, WordLevel or WordPiece");
  if (!outline.has_scores) fail("{}: its Unigram vocabulary has no scores. Download the file again.", file.name);
  const std::optional<Json> unknown = model.find("unk_id");
  return unigram(vocabulary, std::move(outline.scores),
                 {.bytes = model.get_or("byte_fallback", false),
                  .unknown = unknown ? token_numbered(*unknown, vocabulary) : kNoToken});
}

PairLayout pair_layout_in(const Json& processor, const Json& items, const Vocabulary& vocabulary) {
  using Kind = PairPart::Kind;
  PairLayout layout;
  for (const Json& item : items.items()) {
    const std::optional<Json> text = item.find("Sequence");
    const Json part = text ? *text : item.at("SpecialToken");
    const auto name = part.get<std::string>("id");
    const auto type = static_cast<int32_t>(part.get_or<int64_t>("type_id", 0));
    if (text) {
      layout.push_back({name == "B" ? Kind::second_text : Kind::first_text, 0, type});
      continue;
    }
    for (const Json& id : processor.at("special_tokens").at(name).at("ids").items())
      layout.push_back({Kind::token, token_numbered(id, vocabulary), type});
  }
  return layout;
}

// Puts the processor's tokens around those of the processors before it.
void read_post_processor(const Json& processor, Pipeline& pipeline) {
  std::vector<TokenId> before;
  const auto type = processor.get<std::string>("type");
  if (type == "Sequence") {
    for (const Json& step : processor.at("processors").items()) read_post_processor(step, pipeline);
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    const auto id_of = [&](const Json& pair) {
      if (pair.items().size() != 2) pair.refuse("a token and its id");
      return token_numbered(pair.items()[1], pipeline.vocabulary);
    };
    before.push_back(id_of(processor.at("cls")));
    pipeline.suffix.push_back(id_of(processor.at("sep")));
    pipeline.pair = (type == "BertProcessing" ? bert_pair : roberta_pair)(before.back(), pipeline.suffix.back());
  } else if (type == "TemplateProcessing") {
    int texts = 0;
    for (const Json& item : processor.at("single").items()) {
      if (item.find("Sequence")) {
        ++texts;
        continue;
      }
      const Json tokens = processor.at("special_tokens").at(item.at("SpecialToken").get<std::string>("id"));
      for (const Json& id : tokens.at("ids").items()) {
        (texts == 0 ? before : pipeline.suffix).push_back(token_numbered(id, pipeline.vocabulary));
      }
    }
    if (texts != 1) processor.at("single").refuse("a template that has the text once");
    if (const std::optional<Json> pair = processor.find("pair"))
      pipeline.pair = pair_layout_in(processor, *pair, pipeline.vocabulary);
  } else if (type != "ByteLevel") {  // That one only adjusts offsets.
    processor.at("type").refuse(
        "a post-processor that nybble has: BertProcessing, ByteLevel, RobertaProcessing, Sequence or "
        "TemplateProcessing");
  }
  pipeline.prefix.insert(pipeline.prefix.begin(), before.begin(), before.end());
}

constexpr auto kHarmlessTokenizerFields =
    std::to_array<const char*>({// Offsets, pairs of texts, batches and training
                                "version", "trim_offsets", "pair", "truncation", "padding", "dropout",
                                // Wherever these matter, they have been read.
                                "type", "vocab", "add_prefix_space", "prepend_scheme", "str_rep", "use_regex", "split",
                                "special_tokens", "unk_token", "fuse_unk"});

// Of a step, and of those inside it.
void add_unread_fields(const Json& part, std::vector<std::string>& unread) {
  const std::vector<std::string> own = part.unread(
      [&](std::string_view key) { return matches_any(key, kHarmlessTokenizerFields) || part.at(key).is_off(); });
  unread.insert(unread.end(), own.begin(), own.end());
  for (const auto& [key, value] : part.members()) {
    constexpr auto kSteps = std::to_array<const char*>(
        {"normalizer*", "pre*tokenizer*", "model", "post_processor", "processors", "decoder*"});
    if (!matches_any(key, kSteps)) continue;
    for (const Json& step : value.is_array() ? value.items() : std::vector{value}) {
      if (step.is_object()) add_unread_fields(step, unread);
    }
  }
}

}  // namespace

void read_tokenizer_json(const Blob& file, const TokenizerConfig& config, Pipeline& pipeline) {
  const Blob utf8 = as_utf8_file(file);
  JsonOutline outline = in_context(file.name, [&] { return read_outline(utf8.text(), pipeline.vocabulary); });
  const Json root = Json::parse({file.name, std::as_bytes(std::span(outline.settings))});

  Normalizer normalizer;
  if (const std::optional<Json> steps = root.find("normalizer")) normalizer.add_from_json(*steps);
  if (const std::optional<Json> splitter = root.find("pre_tokenizer")) pipeline.splitter.add_from_json(*splitter);
  if (const std::optional<Json> decoder = root.find("decoder")) {
    pipeline.detokenizer.add_from_json(*decoder);
  } else {
    pipeline.detokenizer.add_spaces_between();
  }
  apply_class_rules(root, model_type_of(root.at("model"), outline), config, normalizer, pipeline);
  pipeline.normalizer.add_steps_of(normalizer);

  std::vector<AddedToken> added;
  if (const std::optional<Json> list = root.find("added_tokens")) {
    for (const Json& entry : list->items()) {
      added.push_back(added_token_of(entry));
      added.back().id = entry.get<int64_t>("id");
    }
  }
  in_context(file.name,
             [&] { pipeline.set_added_tokens(config.with_added_tokens(std::move(added), pipeline.vocabulary)); });

  pipeline.encode_word = word_encoder_of(utf8, root.at("model"), std::move(outline), pipeline.vocabulary);
  if (const std::optional<Json> processor = root.find("post_processor")) read_post_processor(*processor, pipeline);
  if (const std::optional<Json> truncation = root.find("truncation"))
    pipeline.truncates_left = truncation->get_or<std::string>("direction", "Right") == "Left";

  std::vector<std::string> unread;
  if (!config.tolerates_unknown()) add_unread_fields(root, unread);
  in_context(file.name, [&] {
    refuse_settings(unread, "field", "If the tokens are right without it, take it out of a copy of the file.");
  });
}

}  // namespace nybble::text
