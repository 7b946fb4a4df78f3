#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/pattern.h"

namespace nybble::text {

// Turns a token's spelling into the bytes that it stands for. It works on one token at a time, so that text can stream.
class Detokenizer {
 public:
  struct Token {
    std::string text;
    bool is_added = false;
    bool is_first = false;
    bool is_last = false;
  };

  // The "decoder" of a tokenizer.json. `adds_space` is as the Splitter's.
  void add_from_json(const Json& decoder, std::optional<bool> adds_space = {});

  void add_byte_level();
  void add_replacement(Pattern pattern, std::string replacement);
  // <0x0A> becomes that byte.
  void add_byte_fallback();
  // Drops one space from the start of the text.
  void add_first_space_removal();
  // Marks become spaces, and byte tokens bytes.
  void add_sentencepiece(bool drops_first_space);
  // Puts a space before each token but the first, unless it starts with `continuation`, which it then loses.
  void add_spaces_between(std::string continuation = "");
  // Takes the space from before punctuation and English contractions.
  void add_word_piece_cleanup();

  std::string apply(Token token) const;

 private:
  void add_strip(const Json& strip);

  std::vector<std::function<void(Token&)>> steps_;
  bool is_fused_ = false;  // Whether further steps are meant for the whole text.
};

}  // namespace nybble::text
