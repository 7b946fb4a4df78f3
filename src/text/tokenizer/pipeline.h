#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/text_pair.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/detokenizer.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/splitter.h"
#include "text/tokenizer/vocabulary.h"
#include "text/tokenizer/word_encoder.h"

namespace nybble::text {

// What every kind of tokenizer file is read into. A text passes through:
//   added tokens -> normalizer -> normalised added tokens -> splitter -> encode_word
// The parts refer to the vocabulary, so a pipeline stays in place.
class Pipeline {
 public:
  Pipeline() = default;
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  // Once, after the vocabulary and the normalizer are complete, and before `encode_word` is made.
  void set_added_tokens(std::vector<AddedToken> tokens);

  void encode(std::string_view text, std::span<const ByteRange> literal, std::vector<TokenId>& ids) const;

  Vocabulary vocabulary;
  Normalizer normalizer;
  Splitter splitter;
  WordEncoder encode_word;
  Detokenizer detokenizer;
  std::vector<TokenId> prefix;
  std::vector<TokenId> suffix;
  PairLayout pair;  // Empty unless the file says.
  std::vector<TokenId> end_tokens;
  std::optional<TokenId> bos;
  bool splits_special_tokens = false;  // They are not looked for in a text. Set before the added tokens.
  bool truncates_left = false;

 private:
  void encode_between_tokens(std::string_view text, ByteRange part, std::span<const ByteRange> literal,
                             std::vector<TokenId>& ids) const;

  AddedTokenFinder raw_tokens_;
  AddedTokenFinder normalized_tokens_;
};

}  // namespace nybble::text
