#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "generate/token_rules.h"
#include "nybble/speech.h"
#include "text/tokenizer.h"

namespace nybble::tasks {

// The tokens that tell Whisper its task, and the rules for its timestamps. They follow the text's in the vocabulary:
// the end, the start, the languages, the tasks and other marks, and last the timestamps.
struct WhisperTokens {
  WhisperTokens(const ModelSource& source, const text::Tokenizer& tokenizer);

  // From the options or the model's own settings. Nothing if it has to be told from the speech, or the model knows only
  // English. Throws for options that the model cannot follow.
  std::optional<TokenId> language_for(const TranscribeOptions& options) const;
  std::string code_of(std::optional<TokenId> language) const;
  bool is_timestamp(TokenId token) const { return token > no_timestamps; }
  // Timestamps come in pairs and never go back, and one is taken when they are together likelier than any word.
  void constrain_timestamps(const generate::TextSoFar& text, std::span<float> logits) const;

  TokenId end;
  TokenId start;
  TokenId translate;
  TokenId transcribe;
  TokenId earlier_text;
  TokenId no_timestamps;
  TokenId no_speech;
  std::vector<std::string> languages;  // The codes of the tokens after `start`. Empty if it knows only English.
  std::string own_language;
  bool translates = false;
  std::optional<int64_t> latest_first_timestamp;
};

}  // namespace nybble::tasks
