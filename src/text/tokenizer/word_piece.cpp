#include <algorithm>
#include <utility>

#include "text/tokenizer/word_encoder.h"
#include "text/utf8.h"

namespace nybble::text {
namespace {

struct WordPiece {
  const Vocabulary& vocabulary;
  WordPieceOptions options;
  size_t longest_piece;

  void operator()(std::string_view word, std::vector<TokenId>& ids) const {
    const size_t count_before = ids.size();
    const auto characters =
        std::count_if(word.begin(), word.end(), [](char byte) { return !is_continuation_byte(byte); });
    if (characters <= options.most_characters && spell(word, ids)) return;
    ids.resize(count_before);
    ids.push_back(options.unknown);
  }

  bool spell(std::string_view word, std::vector<TokenId>& ids) const {
    std::string candidate;
    for (std::string_view prefix; !word.empty(); prefix = options.continuation_prefix) {
      candidate.assign(prefix).append(word.substr(0, longest_piece));
      TokenId id = kNoToken;
      while (candidate.size() > prefix.size() && (id = vocabulary.find_piece(candidate)) == kNoToken) {
        candidate.pop_back();
      }
      if (id == kNoToken) return false;
      ids.push_back(id);
      word.remove_prefix(candidate.size() - prefix.size());
    }
    return true;
  }
};

}  // namespace

WordEncoder word_piece(const Vocabulary& vocabulary, WordPieceOptions options) {
  size_t longest = 0;
  for (TokenId id = 0; id < vocabulary.size(); ++id) longest = std::max(longest, vocabulary.spelling(id).size());
  return WordPiece{vocabulary, std::move(options), longest};
}

WordEncoder word_level(const Vocabulary& vocabulary, TokenId unknown) {
  return [&vocabulary, unknown](std::string_view word, std::vector<TokenId>& ids) {
    const TokenId id = vocabulary.find_piece(word);
    ids.push_back(id == kNoToken ? unknown : id);
  };
}

}  // namespace nybble::text
