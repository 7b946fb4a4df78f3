#include "text/tokenizer/normalizer.h"

#include <algorithm>
#include <utility>

#include "formats/json.h"
#include "text/tokenizer/byte_level.h"
#include "text/utf8.h"

namespace nybble::text {
namespace {

// BERT's own list, which has a gap at U+2B820.
bool is_bert_ideograph(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                                       {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                                       {0x2F800, 0x2FA1F}};
  return std::any_of(std::begin(kBlocks), std::end(kBlocks),
                     [&](const auto& block) { return code >= block.first && code <= block.second; });
}

std::string cleaned_for_bert(std::string_view text) {
  return map_characters(text, [](char32_t code, std::string& result) {
    const bool is_layout = code == '\t' || code == '\n' || code == '\r';
    if (code == kReplacementCharacter || (is_invisible(code) && !is_layout)) return;
    append_character(result, is_white_space(code) ? U' ' : code);
  });
}

std::string with_ideographs_isolated(std::string_view text) {
  return map_characters(text, [](char32_t code, std::string& result) {
    const std::string_view padding = is_bert_ideograph(code) ? " " : "";
    result += padding;
    append_character(result, code);
    result += padding;
  });
}

CharacterMap character_map_of(const Json& base64) {
  std::optional<CharacterMap> map = CharacterMap::parse(from_base64(base64.as<std::string>()).value_or(""));
  if (!map) base64.refuse("SentencePiece's character map in Base64");
  return *std::move(map);
}

}  // namespace

void Normalizer::add_normal_form(NormalForm form) {
  steps_.emplace_back([form](std::string_view text) { return in_normal_form(text, form); });
}

void Normalizer::add_replacement(Pattern pattern, std::string replacement) {
  steps_.emplace_back([pattern = std::move(pattern), replacement = std::move(replacement)](std::string_view text) {
    return pattern.replace_all(text, replacement);
  });
}

void Normalizer::add_prefix(std::string prefix, bool only_at_start) {
  if (only_at_start) start_only_step_ = steps_.size();
  steps_.emplace_back(
      [prefix = std::move(prefix)](std::string_view text) { return text.empty() ? "" : prefix + std::string(text); });
}

void Normalizer::add_character_map(CharacterMap map, std::vector<std::string> kept) {
  std::erase_if(kept, [&](const std::string& spelling) { return map.apply_longest(spelling) == spelling; });
  steps_.emplace_back(
      [map = std::move(map), kept = std::move(kept)](std::string_view text) { return map.apply_longest(text, kept); });
}

void Normalizer::add_bert(const BertNormalization& options) {
  if (options.clean_text) steps_.emplace_back(cleaned_for_bert);
  if (options.isolate_ideographs) steps_.emplace_back(with_ideographs_isolated);
  if (options.strip_accents.value_or(options.lower_case)) {
    add_normal_form(NormalForm::nfd);
    steps_.emplace_back([](std::string_view text) { return without_characters(text, is_nonspacing_mark); });
  }
  if (options.lower_case) steps_.emplace_back(unicode_lower_case);
}

void Normalizer::add_steps_of(const Normalizer& other) {
  if (other.start_only_step_) start_only_step_ = steps_.size() + *other.start_only_step_;
  steps_.insert(steps_.end(), other.steps_.begin(), other.steps_.end());
}

void Normalizer::add_from_json(const Json& normalizer) {
  constexpr std::pair<std::string_view, NormalForm> kForms[] = {
      {"NFC", NormalForm::nfc}, {"NFD", NormalForm::nfd}, {"NFKC", NormalForm::nfkc}, {"NFKD", NormalForm::nfkd}};
  const auto type = normalizer.get<std::string>("type");
  for (const auto& [name, form] : kForms) {
    if (type == name) return add_normal_form(form);
  }
  if (type == "Sequence") {
    for (const Json& step : normalizer.at("normalizers").items()) add_from_json(step);
  } else if (type == "Replace") {
    add_replacement(Pattern::from_json(normalizer.at("pattern")), normalizer.get<std::string>("content"));
  } else if (type == "Prepend") {
    add_prefix(normalizer.get<std::string>("prepend"));
  } else if (type == "Lowercase") {
    steps_.emplace_back(unicode_lower_case);
  } else if (type == "StripAccents") {
    steps_.emplace_back([](std::string_view text) { return without_characters(text, is_combining_mark); });
  } else if (type == "Strip") {
    steps_.emplace_back([left = normalizer.get<bool>("strip_left"),
                         right = normalizer.get<bool>("strip_right")](std::string_view text) {
      if (left) text = without_leading_space(text);
      return std::string(right ? without_trailing_space(text) : text);
    });
  } else if (type == "BertNormalizer") {
    const std::optional<Json> strip_accents = normalizer.find("strip_accents");
    add_bert({.clean_text = normalizer.get_or("clean_text", true),
              .isolate_ideographs = normalizer.get_or("handle_chinese_chars", true),
              .lower_case = normalizer.get_or("lowercase", true),
              .strip_accents = strip_accents ? std::optional(strip_accents->as<bool>()) : std::nullopt});
  } else if (type == "Precompiled") {
    const std::optional<Json> map = normalizer.find("precompiled_charsmap");
    if (!map || map->as<std::string>().empty()) return;
    steps_.emplace_back(
        [rules = character_map_of(*map)](std::string_view text) { return rules.apply_by_grapheme(text); });
  } else if (type == "Nmt") {
    add_replacement(Pattern::regex(R"([\x01-\x08\x0B\x0E-\x1F\x7F\x{8F}\x{9F}])"), "");
    add_replacement(Pattern::regex(R"([\t\n\f\r\x{1680}\x{200B}-\x{200F}\x{2028}\x{2029}\x{2581}\x{FEFF}\x{FFFD}])"),
                    " ");
  } else if (type == "ByteLevel") {
    steps_.emplace_back(to_byte_level);
  } else {
    normalizer.at("type").refuse(
        "a normaliser that nybble has: BertNormalizer, ByteLevel, Lowercase, NFC, NFD, NFKC, NFKD, Nmt, Precompiled, "
        "Prepend, Replace, Sequence, Strip or StripAccents");
  }
}

std::string Normalizer::apply(std::string_view text, bool starts_input) const {
  std::string result(text);
  for (size_t step = 0; step < steps_.size(); ++step) {
    if (starts_input || step != start_only_step_) result = steps_[step](result);
  }
  return result;
}

}  // namespace nybble::text
