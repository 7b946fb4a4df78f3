#include <algorithm>
#include <utility>

#include "text/tokenizer/prefix_index.h"
#include "text/tokenizer/word_encoder.h"
#include "text/utf8.h"

namespace nybble::text {
namespace {

struct Unigram {
  PrefixIndex pieces;
  std::vector<double> scores;
  double unknown_score;
  Fallback fallback;
  ByteTokens bytes;
  bool sums_in_floats;

  // The best way to spell the word up to some byte, by its last piece.
  struct Path {
    double score = 0;
    TokenId id = kNoToken;
    uint32_t size = 0;  // Zero until a path arrives.
  };

  std::vector<Path> best_paths(std::string_view word) const {
    std::vector<Path> paths(word.size() + 1);
    for (size_t at = 0; at < word.size();) {
      const auto extend = [&](TokenId id, size_t size, double score) {
        const double sum = paths[at].score + score;
        const Path path = {sums_in_floats ? static_cast<float>(sum) : sum, id, static_cast<uint32_t>(size)};
        Path& best = paths[at + size];
        if (best.size == 0 || path.score > best.score) best = path;
      };
      const size_t character_size = first_character(word.substr(at)).size;
      bool is_known = false;
      pieces.for_each_prefix(word.substr(at), [&](const PrefixIndex::Entry& piece) {
        extend(piece.value, piece.key.size(), scores[piece.value]);
        is_known |= piece.key.size() == character_size;
      });
      if (!is_known) extend(kNoToken, character_size, unknown_score);
      at += character_size;
    }
    return paths;
  }

  void operator()(std::string_view word, std::vector<TokenId>& ids) const {
    const std::vector<Path> paths = best_paths(word);
    std::vector<size_t> ends;
    for (size_t end = word.size(); end > 0; end -= paths[end].size) ends.push_back(end);
    std::reverse(ends.begin(), ends.end());

    FallbackWriter writer(bytes, fallback);
    for (const size_t end : ends) {
      const Path& path = paths[end];
      writer.write(path.id, word.substr(end - path.size, path.size), [&](TokenId id) { ids.push_back(id); });
    }
  }
};

}  // namespace

WordEncoder unigram(const Vocabulary& vocabulary, std::vector<double> scores, Fallback fallback, bool sums_in_floats) {
  constexpr double kUnknownPenalty = 10;
  std::vector<PrefixIndex::Entry> pieces;
  pieces.reserve(scores.size());
  double lowest = 0;
  for (TokenId id = 0; id < std::ssize(scores); ++id) {
    if (vocabulary.find_piece(vocabulary.spelling(id)) != id) continue;
    pieces.push_back({vocabulary.spelling(id), id});
    lowest = std::min(lowest, scores[id]);
  }
  return Unigram{PrefixIndex(std::move(pieces)),         std::move(scores), lowest - kUnknownPenalty, fallback,
                 ByteTokens(vocabulary, fallback.bytes), sums_in_floats};
}

}  // namespace nybble::text
