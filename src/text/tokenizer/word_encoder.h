// The ways to spell one word with a vocabulary's pieces. The vocabulary must stay in place, and unchanged.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/merge_table.h"
#include "text/tokenizer/vocabulary.h"

namespace nybble::text {

// Appends the tokens of a word, which is not empty.
using WordEncoder = std::function<void(std::string_view word, std::vector<TokenId>& ids)>;

// What stands for a character that has no piece: its bytes, else the unknown token, else nothing.
struct Fallback {
  bool bytes = false;
  TokenId unknown = kNoToken;
  bool fuse_unknown = true;  // One unknown token serves a whole run.
};

struct BpeOptions {
  Fallback fallback;
  bool ignore_merges = false;  // A word that is a piece is taken whole.
  std::string continuation_prefix;
  std::string word_suffix;
};

// Joins neighbours in the order of a list of merges.
WordEncoder ranked_bpe(const Vocabulary& vocabulary, MergeTable merges, BpeOptions options);

// SentencePiece's BPE: joins the neighbours that together make the piece with the highest score.
WordEncoder scored_bpe(const Vocabulary& vocabulary, const std::vector<double>& scores, Fallback fallback);

// Takes the pieces whose scores have the highest sum. Rounding settles ties, and SentencePiece sums in floats.
WordEncoder unigram(const Vocabulary& vocabulary, std::vector<double> scores, Fallback fallback,
                    bool sums_in_floats = false);

struct WordPieceOptions {
  TokenId unknown = kNoToken;
  std::string continuation_prefix = "##";
  int64_t most_characters = 100;
};

// Takes the longest piece again and again. A word that is too long, or where none fits, is unknown as a whole.
WordEncoder word_piece(const Vocabulary& vocabulary, WordPieceOptions options);

WordEncoder word_level(const Vocabulary& vocabulary, TokenId unknown);

// Applies a Fallback to the characters of one word.
class FallbackWriter {
 public:
  FallbackWriter(const ByteTokens& bytes, const Fallback& fallback) : bytes_(bytes), fallback_(fallback) {}

  // `id` is the piece for `text`, or kNoToken.
  template <class Append>
  void write(TokenId id, std::string_view text, const Append& append) {
    const bool is_unknown = id == kNoToken && !bytes_.can_spell(text);
    if (id != kNoToken) {
      append(id);
    } else if (!is_unknown) {
      for (const char byte : text) append(bytes_[byte]);
    } else if (fallback_.unknown != kNoToken && !(follows_unknown_ && fallback_.fuse_unknown)) {
      append(fallback_.unknown);
    }
    follows_unknown_ = is_unknown;
  }

 private:
  const ByteTokens& bytes_;
  const Fallback& fallback_;
  bool follows_unknown_ = false;
};

}  // namespace nybble::text
