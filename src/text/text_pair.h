// Two texts as one input, as a reranker takes them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "text/token_id.h"

namespace nybble::text {

// One of the texts, or a token around them, with its type id.
struct PairPart {
  enum class Kind : uint8_t { token, first_text, second_text };

  Kind kind;
  TokenId token = 0;
  int32_t type = 0;
};

using PairLayout = std::vector<PairPart>;

PairLayout bert_pair(TokenId start, TokenId separator);
PairLayout roberta_pair(TokenId start, TokenId separator);

struct EncodedText {
  std::vector<TokenId> tokens;
  std::vector<int32_t> types = {};  // Empty if all are 0.
  bool is_truncated = false;
};

// If they do not fit, the longer text is cut first, and then both alike.
EncodedText join_pair(const PairLayout& layout, std::span<const TokenId> first, std::span<const TokenId> second,
                      int64_t most_tokens, bool truncates_left);

}  // namespace nybble::text
