#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "text/tokenizer/pipeline.h"

namespace nybble::text {

// SentencePiece's numbers, which GGUF uses for every vocabulary.
enum class PieceType : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

// The added tokens among the pieces of `vocabulary`, whose unused ones this takes out of use.
std::vector<AddedToken> added_tokens_by_type(const std::vector<int64_t>& types, Vocabulary& vocabulary);

// What a tokenizer.model and a GGUF's "llama" or "t5" vocabulary have in common.
struct SentencePieceModel {
  bool is_unigram = false;
  bool sums_in_floats = false;
  std::vector<double> scores;
  TokenId unknown = kNoToken;
  std::string character_map;
  bool adds_space_prefix = true;
  bool adds_space_after_tokens = true;  // Where it adds the prefix.
  bool removes_extra_spaces = false;
};

// The pipeline has its vocabulary. This sets all else but the tokens around a text.
void set_up_sentencepiece(SentencePieceModel model, std::vector<AddedToken> added, Pipeline& pipeline);

}  // namespace nybble::text
