#include "tasks/speech/whisper_tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "formats/companion_files.h"
#include "formats/text.h"
#include "generate/logprobs.h"

namespace nybble::tasks {
namespace {

constexpr int64_t kEnglishVocabulary = 51'864;

// In the order of their tokens. Fine-tuned models name their language so.
constexpr auto kLanguageNames = std::to_array<std::string_view>(
    {"english",    "chinese",    "german",        "spanish",        "russian",   "korean",     "french",
     "japanese",   "portuguese", "turkish",       "polish",         "catalan",   "dutch",      "arabic",
     "swedish",    "italian",    "indonesian",    "hindi",          "finnish",   "vietnamese", "hebrew",
     "ukrainian",  "greek",      "malay",         "czech",          "romanian",  "danish",     "hungarian",
     "tamil",      "norwegian",  "thai",          "urdu",           "croatian",  "bulgarian",  "lithuanian",
     "latin",      "maori",      "malayalam",     "welsh",          "slovak",    "telugu",     "persian",
     "latvian",    "bengali",    "serbian",       "azerbaijani",    "slovenian", "kannada",    "estonian",
     "macedonian", "breton",     "basque",        "icelandic",      "armenian",  "nepali",     "mongolian",
     "bosnian",    "kazakh",     "albanian",      "swahili",        "galician",  "marathi",    "punjabi",
     "sinhala",    "khmer",      "shona",         "yoruba",         "somali",    "afrikaans",  "occitan",
     "georgian",   "belarusian", "tajik",         "sindhi",         "gujarati",  "amharic",    "yiddish",
     "lao",        "uzbek",      "faroese",       "haitian creole", "pashto",    "turkmen",    "nynorsk",
     "maltese",    "sanskrit",   "luxembourgish", "myanmar",        "tibetan",   "tagalog",    "malagasy",
     "assamese",   "tatar",      "hawaiian",      "lingala",        "hausa",     "bashkir",    "javanese",
     "sundanese",  "cantonese"});

TokenId required_token(const text::Tokenizer& tokenizer, std::string_view spelling) {
  const std::optional<TokenId> token = tokenizer.find(spelling);
  if (!token) fail("its tokenizer has no '{}'. Take all its files from one Whisper model.", spelling);
  return *token;
}

}  // namespace

WhisperTokens::WhisperTokens(const ModelSource& source, const text::Tokenizer& tokenizer)
    : end(required_token(tokenizer, "<|endoftext|>")),
      start(required_token(tokenizer, "<|startoftranscript|>")),
      translate(required_token(tokenizer, "<|translate|>")),
      transcribe(required_token(tokenizer, "<|transcribe|>")),
      earlier_text(required_token(tokenizer, "<|startofprev|>")),
      no_timestamps(required_token(tokenizer, "<|notimestamps|>")),
      no_speech(no_timestamps - 1) {
  const int64_t vocabulary =
      find_json(source.open_config, "config.json").value().get_or<int64_t>("vocab_size", kEnglishVocabulary + 1);
  if (!std::ranges::is_sorted(std::array<int64_t, 5>{end, start, translate, no_timestamps, vocabulary - 2}))
    fail("its special tokens are not in Whisper's order. Take all its files from one Whisper model.");
  bool is_multilingual = vocabulary != kEnglishVocabulary;
  if (const std::optional<Json> config = find_json(source.open_config, "generation_config.json")) {
    is_multilingual = config->get_or("is_multilingual", is_multilingual);
    own_language = config->get_or<std::string>("language", "");
    translates = config->get_or<std::string>("task", "") == "translate";
    if (const std::optional<Json> latest = config->find("max_initial_timestamp_index"))
      latest_first_timestamp = std::max<int64_t>(latest->as<int64_t>(), 0);
  }
  for (TokenId token = start + 1; is_multilingual && token < translate; ++token)
    languages.emplace_back(trimmed(tokenizer.bytes_of(token), "<|>"));
}

std::optional<TokenId> WhisperTokens::language_for(const TranscribeOptions& options) const {
  const std::string wanted = lower_case(trimmed(options.language.empty() ? own_language : options.language, "<|>"));
  if (languages.empty()) {
    if (options.translate || !(wanted.empty() || wanted == "auto" || wanted == "en" || wanted == "english"))
      fail("it knows only English. Leave out the language and the translation, or use a model without .en.");
    return std::nullopt;
  }
  if (wanted.empty() || wanted == "auto") return std::nullopt;
  for (size_t index = 0; index < languages.size(); ++index) {
    if (languages[index] == wanted || (index < kLanguageNames.size() && kLanguageNames[index] == wanted))
      return start + 1 + static_cast<TokenId>(index);
  }
  std::vector<std::string> sorted = languages;
  std::ranges::sort(sorted);
  fail("it has no language '{:.40}'. Give one of these: {}.", printable(wanted), fmt::join(sorted, ", "));
}

std::string WhisperTokens::code_of(std::optional<TokenId> language) const {
  return language ? languages[*language - start - 1] : "en";
}

void WhisperTokens::constrain_timestamps(const generate::TextSoFar& text, std::span<float> logits) const {
  const int64_t zero = no_timestamps + 1;
  const auto ban = [&](int64_t first, int64_t last_end) {
    const int64_t limit = std::min<int64_t>(last_end, std::ssize(logits));
    if (first < limit)
      std::fill(logits.begin() + first, logits.begin() + limit, -std::numeric_limits<float>::infinity());
  };
  const std::span<const TokenId> answer = text.tokens.subspan(text.prompt_length);
  ban(no_timestamps, zero);
  if (answer.empty()) {
    ban(0, zero);
    if (latest_first_timestamp) ban(zero + std::min<int64_t>(*latest_first_timestamp, INT32_MAX) + 1, INT64_MAX);
    return;
  }
  const bool has_closed = is_timestamp(answer.back()) && answer.size() >= 2 && !is_timestamp(answer[answer.size() - 2]);
  if (is_timestamp(answer.back())) has_closed ? ban(0, end) : ban(zero, INT64_MAX);
  const auto latest = std::find_if(answer.rbegin(), answer.rend(), [&](TokenId token) { return is_timestamp(token); });
  if (latest != answer.rend()) ban(zero, *latest + (has_closed ? 0 : 1));
  if (generate::log_total(logits.subspan(zero)) > std::ranges::max(logits.first(zero))) ban(0, zero);
}

}  // namespace nybble::tasks
