// Folders from before tokenizer.json, whose files hold only the tokens. All else follows from the tokenizer's class.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/text.h"
#include "text/tokenizer/class_rules.h"
#include "text/tokenizer/json_vocabulary.h"
#include "text/tokenizer/named_splitters.h"
#include "text/tokenizer/readers.h"

namespace nybble::text {
namespace {

std::vector<std::string_view> lines_in(std::string_view text) {
  const char line_end = contains(text, "\n") ? '\n' : '\r';
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find(line_end));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines.push_back(line);
  }
  return lines;
}

std::string require_family(const Blob& file, const TokenizerConfig& config,
                           std::initializer_list<std::string_view> known) {
  std::string family = config.family();
  if (std::find(known.begin(), known.end(), family) != known.end()) return family;
  fail(
      "{}: this file does not say how text is split, and nybble does not know that for {}. Put the model's "
      "tokenizer.json beside it.",
      file.name, family.empty() ? "a folder with no tokenizer_class" : fmt::format("'{}'", printable(family)));
}

TokenId require_role(const Blob& file, const TokenizerConfig& config, std::string_view role,
                     const Vocabulary& vocabulary) {
  const TokenId id = config.id_of(role, vocabulary);
  if (id == kNoToken) {
    fail("{}: it lacks the {}. Name one of its tokens as that in tokenizer_config.json.", file.name, role);
  }
  return id;
}

}  // namespace

void read_vocab_and_merges(const Blob& vocab, const Blob& merges, TokenizerConfig& config, Pipeline& pipeline) {
  const std::string family = require_family(vocab, config, {"gpt2", "qwen2", "qwen3", "roberta", "bart"});
  const bool is_qwen = family.starts_with("qwen");
  const bool is_roberta = family == "roberta" || family == "bart";
  if (is_roberta) {
    config.set_defaults({{"bos_token", "<s>"},
                         {"cls_token", "<s>"},
                         {"eos_token", "</s>"},
                         {"sep_token", "</s>"},
                         {"unk_token", "<unk>"},
                         {"pad_token", "<pad>"},
                         {"mask_token", "<mask>"}});
  } else {
    config.set_defaults({{"eos_token", "<|endoftext|>"}, {"unk_token", "<|endoftext|>"}});
    if (!is_qwen) config.set_defaults({{"bos_token", "<|endoftext|>"}});
  }
  if (is_qwen) pipeline.normalizer.add_normal_form(NormalForm::nfc);
  if (config.flag("add_prefix_space").value_or(false)) pipeline.splitter.add_leading_space();
  NamedSplitter::find(is_qwen ? "qwen2" : "gpt-2").add_to(pipeline.splitter);
  pipeline.detokenizer.add_byte_level();

  Vocabulary& vocabulary = pipeline.vocabulary;
  const Blob ids = as_utf8_file(vocab);
  in_context(vocab.name, [&] {
    read_vocab_json(ids.text(), vocabulary);
    pipeline.set_added_tokens(config.with_added_tokens({}, vocabulary));
  });
  const Blob list = as_utf8_file(merges);
  pipeline.encode_word = in_context(merges.name, [&] {
    const std::vector<std::string_view> lines = lines_in(list.text());
    MergeTable table(vocabulary, lines.size());
    for (const std::string_view line : lines) {
      if (!trimmed(line).empty() && !line.starts_with("#version")) table.add(trimmed(line));
    }
    return ranked_bpe(vocabulary, std::move(table), {});
  });

  if (is_roberta || config.flag("add_bos_token").value_or(false)) {
    pipeline.prefix = {require_role(vocab, config, "bos_token", vocabulary)};
  }
  if (is_roberta || config.flag("add_eos_token").value_or(false)) {
    pipeline.suffix = {require_role(vocab, config, "eos_token", vocabulary)};
  }
}

void read_word_list(const Blob& file, TokenizerConfig& config, Pipeline& pipeline) {
  if (require_family(file, config, {"bert", "distilbert", "electra", "mobilebert", "mpnet"}) == "mpnet") {
    config.set_defaults(
        {{"cls_token", "<s>"}, {"sep_token", "</s>"}, {"pad_token", "<pad>"}, {"mask_token", "<mask>"}});
  }
  config.set_defaults({{"unk_token", "[UNK]"},
                       {"cls_token", "[CLS]"},
                       {"sep_token", "[SEP]"},
                       {"pad_token", "[PAD]"},
                       {"mask_token", "[MASK]"}});
  pipeline.normalizer.add_bert(bert_normalization(config));
  pipeline.splitter.add_bert();
  pipeline.detokenizer.add_spaces_between("##");
  pipeline.detokenizer.add_word_piece_cleanup();

  Vocabulary& vocabulary = pipeline.vocabulary;
  const Blob list = as_utf8_file(file);
  in_context(file.name, [&] {
    for (const std::string_view line : lines_in(list.text())) vocabulary.set(vocabulary.size(), trimmed(line));
    pipeline.set_added_tokens(config.with_added_tokens({}, vocabulary));
  });
  pipeline.encode_word = word_piece(vocabulary, {.unknown = require_role(file, config, "unk_token", vocabulary)});
  pipeline.prefix = {require_role(file, config, "cls_token", vocabulary)};
  pipeline.suffix = {require_role(file, config, "sep_token", vocabulary)};
}

}  // namespace nybble::text
