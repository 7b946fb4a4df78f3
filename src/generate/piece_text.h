#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "generate/stop_strings.h"
#include "text/tokenizer.h"
#include "text/utf8_stream.h"

namespace nybble::generate {

// Turns tokens into text as they come: whole characters only, no special tokens but the markers, and nothing from a
// stop string on.
class PieceText {
 public:
  PieceText(text::Tokenizer tokenizer, std::vector<std::string> stops, bool starts_text,
            std::vector<text::TokenId> markers)
      : tokenizer_(std::move(tokenizer)),
        stops_(std::move(stops)),
        markers_(std::move(markers)),
        is_at_start_(starts_text) {}

  std::string push(text::TokenId token) {
    if (tokenizer_.is_special(token) && std::ranges::count(markers_, token) == 0) return "";
    return stops_.push(characters_.push(tokenizer_.bytes_of(token, std::exchange(is_at_start_, false))));
  }

  // What was held back, with U+FFFD for a character that was never completed.
  std::string finish() {
    if (is_stopped()) return "";
    const std::string last = stops_.push(characters_.finish());
    return last + stops_.finish();
  }

  bool is_stopped() const { return stops_.found(); }
  const std::string& stop_string() const { return stops_.found_string(); }

 private:
  text::Tokenizer tokenizer_;
  text::Utf8Stream characters_;
  StopStrings stops_;
  std::vector<text::TokenId> markers_;
  bool is_at_start_;
};

}  // namespace nybble::generate
