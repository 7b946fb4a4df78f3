#include <algorithm>
#include <bit>
#include <bitset>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/splitter.h"
#include "text/tokenizer/word_encoder.h"
#include "text/utf8.h"

namespace nybble::text {
namespace {

// A word as a linked list of symbols, each at first a character. A merge keeps the left symbol.
class SymbolChain {
 public:
  struct Symbol {
    TokenId id = kNoToken;
    uint32_t end = 0;  // In the word, in bytes.
    int32_t previous = -1;
    int32_t next = -1;
    Merge with_next;
  };

  explicit SymbolChain(std::string_view word) {
    constexpr size_t kLongest = 1 << 27;
    if (word.size() > kLongest) fail("the text has a word of {} bytes, which is too long. Split it.", word.size());
    symbols_.reserve(word.size());
  }

  void append(TokenId id, size_t end = 0) {
    const auto index = static_cast<int32_t>(symbols_.size());
    if (index > 0) symbols_.back().next = index;
    symbols_.push_back({id, static_cast<uint32_t>(end), index - 1});
  }

  // Least rank first, then leftmost.
  template <class FindMerge>
  void merge_all(const FindMerge& find_merge) {
    // Rank and index. An entry is stale once it no longer describes its symbol's merge.
    std::vector<uint64_t> queue;
    queue.reserve(symbols_.size());
    const auto reconsider = [&](int32_t index) {
      Symbol& symbol = symbols_[index];
      symbol.with_next = symbol.next < 0 ? Merge{} : find_merge(symbol, symbols_[symbol.next]);
      if (symbol.with_next.result == kNoToken) return;
      queue.push_back(uint64_t{symbol.with_next.rank} << 32 | static_cast<uint32_t>(index));
      std::push_heap(queue.begin(), queue.end(), std::greater());
    };
    for (int32_t index = 0; index + 1 < std::ssize(symbols_); ++index) reconsider(index);

    while (!queue.empty()) {
      const uint64_t entry = queue.front();
      std::pop_heap(queue.begin(), queue.end(), std::greater());
      queue.pop_back();
      const auto index = static_cast<int32_t>(entry);
      Symbol& left = symbols_[index];
      if (left.with_next.result == kNoToken || left.with_next.rank != entry >> 32) continue;

      Symbol& right = symbols_[left.next];
      right.with_next = {};
      left = {left.with_next.result, right.end, left.previous, right.next};
      if (left.next >= 0) symbols_[left.next].previous = index;
      if (left.previous >= 0) reconsider(left.previous);
      reconsider(index);
    }
  }

  uint32_t begin_of(const Symbol& symbol) const { return symbol.previous < 0 ? 0 : symbols_[symbol.previous].end; }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (int32_t index = symbols_.empty() ? -1 : 0; index >= 0; index = symbols_[index].next) visit(symbols_[index]);
  }

 private:
  std::vector<Symbol> symbols_;
};

using Symbol = SymbolChain::Symbol;

// SentencePiece takes a whole text as one word. Cutting it before the spaces that no piece can reach across gives the
// same tokens, from queues that stay small.
class SpaceCutter {
 public:
  explicit SpaceCutter(const Vocabulary& vocabulary) {
    if (vocabulary.find_piece(kSpaceMark) == kNoToken) {
      joins_after_.set();
      return;
    }
    for (TokenId id = 0; id < vocabulary.size(); ++id) {
      const std::string_view piece = vocabulary.spelling(id);
      for (size_t at = piece.find(kSpaceMark, 1); at != std::string_view::npos; at = piece.find(kSpaceMark, at + 1)) {
        joins_after_.set(static_cast<uint8_t>(piece[at - 1]));
      }
    }
  }

  std::string_view take_part(std::string_view& word) const {
    size_t at = word.find(kSpaceMark, 1);
    while (at != std::string_view::npos && joins_after_[static_cast<uint8_t>(word[at - 1])]) {
      at = word.find(kSpaceMark, at + 1);
    }
    const std::string_view part = word.substr(0, at);
    word.remove_prefix(part.size());
    return part;
  }

 private:
  std::bitset<256> joins_after_;  // The bytes that come before a space inside some piece.
};

struct RankedBpe {
  const Vocabulary& vocabulary;
  MergeTable merges;
  BpeOptions options;
  ByteTokens bytes{vocabulary, options.fallback.bytes};
  SpaceCutter cutter{vocabulary};
  bool has_affixes = !options.continuation_prefix.empty() || !options.word_suffix.empty();

  void operator()(std::string_view word, std::vector<TokenId>& ids) const {
    if (const TokenId whole = options.ignore_merges ? vocabulary.find_piece(word) : kNoToken; whole != kNoToken) {
      return ids.push_back(whole);
    }
    if (has_affixes) return encode(word, ids);
    while (!word.empty()) encode(cutter.take_part(word), ids);
  }

  void encode(std::string_view word, std::vector<TokenId>& ids) const {
    SymbolChain chain(word);
    FallbackWriter writer(bytes, options.fallback);
    std::string affixed;
    for (size_t at = 0; at < word.size();) {
      std::string_view spelling = word.substr(at, first_character(word.substr(at)).size);
      const bool is_first = at == 0;
      at += spelling.size();
      if (has_affixes) {
        affixed.assign(is_first ? "" : options.continuation_prefix).append(spelling);
        spelling = at == word.size() ? affixed.append(options.word_suffix) : affixed;
      }
      writer.write(vocabulary.find_piece(spelling), spelling, [&](TokenId id) { chain.append(id); });
    }
    chain.merge_all([&](const Symbol& left, const Symbol& right) { return merges.find(left.id, right.id); });
    chain.for_each([&](const Symbol& symbol) { ids.push_back(symbol.id); });
  }
};

// A higher score gives a lesser rank, and equal scores an equal one.
uint32_t rank_of_score(double score) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(score) + 0.0F);  // The sum has no negative zero.
  return bits >> 31 != 0 ? bits : 0x7FFFFFFF - bits;
}

struct ScoredBpe {
  const Vocabulary& vocabulary;
  std::vector<uint32_t> ranks;
  Fallback fallback;
  ByteTokens bytes{vocabulary, fallback.bytes};
  SpaceCutter cutter{vocabulary};

  void operator()(std::string_view word, std::vector<TokenId>& ids) const {
    while (!word.empty()) encode(cutter.take_part(word), ids);
  }

  void encode(std::string_view word, std::vector<TokenId>& ids) const {
    SymbolChain chain(word);
    for (size_t at = 0; at < word.size();) {
      const std::string_view character = word.substr(at, first_character(word.substr(at)).size);
      at += character.size();
      chain.append(vocabulary.find_piece(character), at);
    }
    const auto text_of = [&](const Symbol& first, const Symbol& last) {
      return word.substr(chain.begin_of(first), last.end - chain.begin_of(first));
    };
    chain.merge_all([&](const Symbol& left, const Symbol& right) {
      const TokenId id = vocabulary.find_piece(text_of(left, right));
      return id == kNoToken ? Merge{} : Merge{ranks[id], id};
    });
    FallbackWriter writer(bytes, fallback);
    chain.for_each([&](const Symbol& symbol) {
      writer.write(symbol.id, text_of(symbol, symbol), [&](TokenId id) { ids.push_back(id); });
    });
  }
};

}  // namespace

WordEncoder ranked_bpe(const Vocabulary& vocabulary, MergeTable merges, BpeOptions options) {
  return RankedBpe{vocabulary, std::move(merges), std::move(options)};
}

WordEncoder scored_bpe(const Vocabulary& vocabulary, const std::vector<double>& scores, Fallback fallback) {
  std::vector<uint32_t> ranks(std::max<size_t>(vocabulary.size(), scores.size()));
  std::transform(scores.begin(), scores.end(), ranks.begin(), rank_of_score);
  return ScoredBpe{vocabulary, std::move(ranks), fallback};
}

}  // namespace nybble::text
