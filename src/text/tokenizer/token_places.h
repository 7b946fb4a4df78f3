// Finds tokens in their text afterwards, so that encoding need not carry offsets through every step.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer/normalizer.h"

namespace nybble::text {

struct TokenSpelling {
  std::string bytes;
  bool may_be_unknown = false;
};

// A range has whole graphemes. That of a token of only spaces is empty.
std::vector<ByteRange> locate_tokens(const Normalizer& normalizer, std::string_view text,
                                     std::vector<TokenSpelling> tokens);

}  // namespace nybble::text
