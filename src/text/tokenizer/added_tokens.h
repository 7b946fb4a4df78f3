#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer/prefix_index.h"
#include "text/tokenizer/vocabulary.h"

namespace nybble::text {

// A token that is looked for in the text before that is split into words.
struct AddedToken {
  std::string spelling;
  int64_t id = kNoToken;  // Counts only if the vocabulary lacks the spelling, and the id is free.
  bool special = false;
  bool single_word = false;  // Not next to a letter or digit.
  bool strips_left = false;  // Takes the white space before it.
  bool strips_right = false;
  bool normalized = false;             // Looked for in the normalised text.
  bool is_spelled_normalized = false;  // Otherwise its spelling is normalised to find it there.
};

// Gives each token its id and traits in `vocabulary`. Of several with one id, the last is kept.
void enter_added_tokens(std::vector<AddedToken>& tokens, Vocabulary& vocabulary);

class AddedTokenFinder {
 public:
  struct Match {
    ByteRange range;  // With any white space that it takes.
    TokenId id = kNoToken;
  };

  AddedTokenFinder() = default;
  // The tokens have been entered in `vocabulary`.
  AddedTokenFinder(std::vector<AddedToken> tokens, const Vocabulary& vocabulary);
  AddedTokenFinder(AddedTokenFinder&&) = default;
  AddedTokenFinder& operator=(AddedTokenFinder&&) = default;

  bool empty() const { return index_.empty(); }
  // The leftmost token at or after `from`, and there the longest, but no control token that overlaps `literal`.
  std::optional<Match> next(std::string_view text, size_t from, std::span<const ByteRange> literal) const;

 private:
  const AddedToken* longest_at(std::string_view text, size_t at, std::span<const ByteRange> literal) const;

  const Vocabulary* vocabulary_ = nullptr;
  std::vector<AddedToken> tokens_;
  PrefixIndex index_;  // Refers to the spellings in `tokens_`.
};

// Those of the ordered `ranges` that reach into `window`.
std::span<const ByteRange> ranges_within(std::span<const ByteRange> ranges, ByteRange window);

}  // namespace nybble::text
