#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "grammar/matcher.h"
#include "text/token_id.h"

namespace nybble::grammar {

// A bit for each token.
class TokenMask {
 public:
  explicit TokenMask(int64_t tokens) : words_((tokens + 63) / 64) {}

  void allow(text::TokenId token) { words_[token / 64] |= uint64_t{1} << (token % 64); }
  void allow(const TokenMask& other);
  // Any token that the model has, even one past the vocabulary.
  void set(text::TokenId token, bool is_allowed);
  bool allows(text::TokenId token) const {
    return token / 64 < std::ssize(words_) && (words_[token / 64] >> (token % 64) & 1) != 0;
  }
  // Sets the other tokens' logits to minus infinity.
  void apply(std::span<float> logits) const;

 private:
  std::vector<uint64_t> words_;
};

// A vocabulary, laid out for finding the tokens that a grammar allows next. Any thread may use it.
//
// Nearly all tokens are plain: whole characters, none of which ends a string or starts a tag. Where a grammar allows
// any plain text of some length, the tokens up to that length are allowed at once, and only the others are walked.
class TokenIndex {
 public:
  // The bytes of each token. One that has none is never allowed.
  explicit TokenIndex(std::span<const std::string> spellings);

  // With `drops_space`, a token's first byte does not count if it is a space.
  TokenMask allowed(Matcher& matcher, Matcher::State state, bool drops_space) const;

 private:
  // In depth-first order. Tokens with the same bytes are siblings.
  struct TrieNode {
    uint8_t byte;
    uint16_t depth;  // From 0.
    text::TokenId token;
    uint32_t next_sibling;  // Or whatever else comes after its descendants.
  };

  struct Slice {
    int most_characters;  // 0 for the slice of all other tokens.
    TokenMask tokens;
    std::vector<TrieNode> trie = {};
  };

  static std::vector<TrieNode> trie_of(std::vector<text::TokenId> tokens, std::span<const std::string> spellings);

  int64_t size_;
  size_t longest_ = 0;
  std::vector<Slice> slices_;
};

}  // namespace nybble::grammar
