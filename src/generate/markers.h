// Markers are the special tokens that set tool calls and reasoning apart, and so belong to an answer's text.
#pragma once

#include <vector>

#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace nybble::generate {

struct Markers {
  std::vector<text::TokenId> all;
  std::vector<text::TokenId> of_calls;  // Those that are spelled as part of a tool call.
};

// A special token is a marker if it is spelled like one, or if the template has it but writes it in no plain
// conversation.
Markers find_markers(const text::Tokenizer& tokenizer, const text::ChatTemplate& chat_template);

}  // namespace nybble::generate
