#include "grammar/token_index.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <set>
#include <utility>

namespace nybble::grammar {
namespace {

constexpr std::array kSliceLengths = {2, 4, 6, 9, 14, 32};
constexpr text::TokenId kNoTokenHere = -1;

// Reads plain characters. State 0 lies between two, and the others are those of a UTF-8 decoder.
constexpr int kNotPlain = -1;

constexpr int next_plain_state(int state, int byte) {
  struct Move {
    int from, first, last, to;
  };
  constexpr Move kMoves[] = {{0, 0x20, 0x7E, 0}, {0, 0xC2, 0xDF, 1}, {0, 0xE0, 0xE0, 4}, {0, 0xED, 0xED, 5},
                             {0, 0xE1, 0xEF, 2}, {0, 0xF0, 0xF0, 6}, {0, 0xF1, 0xF3, 3}, {0, 0xF4, 0xF4, 7},
                             {1, 0x80, 0xBF, 0}, {2, 0x80, 0xBF, 1}, {3, 0x80, 0xBF, 2}, {4, 0xA0, 0xBF, 1},
                             {5, 0x80, 0x9F, 1}, {6, 0x90, 0xBF, 2}, {7, 0x80, 0x8F, 2}};
  if (byte == '"' || byte == '\'' || byte == '\\' || byte == '<' || byte == '[' || byte == '{') return kNotPlain;
  for (const Move& move : kMoves) {
    if (move.from == state && move.first <= byte && byte <= move.last) return move.to;
  }
  return kNotPlain;
}

constexpr auto kPlainMoves = [] {
  std::array<std::array<int, 256>, 8> moves = {};
  for (int state = 0; state < 8; ++state) {
    for (int byte = 0; byte < 256; ++byte) moves[state][byte] = next_plain_state(state, byte);
  }
  return moves;
}();

// 0 unless it is plain.
int plain_length(std::string_view bytes) {
  int state = 0;
  int characters = 0;
  for (const char byte : bytes) {
    state = kPlainMoves[state][static_cast<uint8_t>(byte)];
    if (state == kNotPlain) return 0;
    if (state == 0) ++characters;
  }
  return state == 0 ? characters : 0;
}

// For each plain state, one byte of each run that neither automaton tells apart.
std::array<std::vector<uint8_t>, kPlainMoves.size()> distinct_plain_bytes(const Matcher& matcher) {
  std::array<std::vector<uint8_t>, kPlainMoves.size()> distinct;
  for (size_t state = 0; state < kPlainMoves.size(); ++state) {
    std::pair<int, int> latest = {kNotPlain, 0};
    for (int byte = 0; byte < 256; ++byte) {
      const std::pair<int, int> kind = {kPlainMoves[state][byte], matcher.class_of(byte)};
      if (kind.first != kNotPlain && std::exchange(latest, kind) != kind) distinct[state].push_back(byte);
    }
  }
  return distinct;
}

// The length up to which every plain text may follow, as far as a slice could use it.
int plain_reach(Matcher& matcher, Matcher::State start) {
  constexpr size_t kMostVisited = 1024;
  using Pair = std::pair<int, Matcher::State>;
  const auto bytes_after = distinct_plain_bytes(matcher);
  std::set<Pair> seen = {{0, start}};
  std::vector<Pair> level = {{0, start}};
  for (int length = 0; length < kSliceLengths.back(); ++length) {
    std::vector<Pair> next_level;
    for (size_t index = 0; index < level.size(); ++index) {
      const auto [plain, state] = level[index];
      Pair latest = {kNotPlain, 0};
      for (const uint8_t byte : bytes_after[plain]) {
        const Pair next = {kPlainMoves[plain][byte], matcher.next(state, byte)};
        if (next.second == Matcher::kDead || seen.size() > kMostVisited) return length;
        if (std::exchange(latest, next) != next && seen.insert(next).second)
          (next.first == 0 ? next_level : level).push_back(next);
      }
    }
    level = std::move(next_level);
  }
  return kSliceLengths.back();
}

}  // namespace

void TokenMask::allow(const TokenMask& other) {
  for (size_t index = 0; index < words_.size(); ++index) words_[index] |= other.words_[index];
}

void TokenMask::set(text::TokenId token, bool is_allowed) {
  words_.resize(std::max<size_t>(words_.size(), token / 64 + 1));
  words_[token / 64] &= ~(uint64_t{1} << (token % 64));
  if (is_allowed) allow(token);
}

void TokenMask::apply(std::span<float> logits) const {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  for (size_t first = 0; first < logits.size(); first += 64) {
    const std::span<float> group = logits.subspan(first, std::min<size_t>(64, logits.size() - first));
    uint64_t banned = first / 64 < words_.size() ? ~words_[first / 64] : ~uint64_t{0};
    if (banned == ~uint64_t{0}) {
      std::ranges::fill(group, kNever);
      continue;
    }
    for (; banned != 0 && std::countr_zero(banned) < std::ssize(group); banned &= banned - 1)
      group[std::countr_zero(banned)] = kNever;
  }
}

TokenIndex::TokenIndex(std::span<const std::string> spellings) : size_(std::ssize(spellings)) {
  for (const int length : kSliceLengths) slices_.push_back({length, TokenMask(size_)});
  slices_.push_back({0, TokenMask(size_)});
  std::vector<std::vector<text::TokenId>> members(slices_.size());
  for (text::TokenId token = 0; token < size_; ++token) {
    if (spellings[token].empty() || spellings[token].size() > UINT16_MAX) continue;
    const int length = plain_length(spellings[token]);
    const size_t slice =
        std::ranges::lower_bound(kSliceLengths, length == 0 ? INT32_MAX : length) - kSliceLengths.begin();
    members[slice].push_back(token);
    slices_[slice].tokens.allow(token);
    longest_ = std::max(longest_, spellings[token].size());
  }
  for (size_t slice = 0; slice < slices_.size(); ++slice)
    slices_[slice].trie = trie_of(std::move(members[slice]), spellings);
}

std::vector<TokenIndex::TrieNode> TokenIndex::trie_of(std::vector<text::TokenId> tokens,
                                                      std::span<const std::string> spellings) {
  std::ranges::sort(tokens, {}, [&](text::TokenId token) -> const std::string& { return spellings[token]; });
  std::vector<TrieNode> trie;
  std::vector<size_t> path;
  const auto close_down_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) trie[path.back()].next_sibling = static_cast<uint32_t>(trie.size());
  };
  std::string_view previous;
  for (const text::TokenId token : tokens) {
    const std::string_view bytes = spellings[token];
    const size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    close_down_to(std::min(shared, bytes.size() - 1));
    while (path.size() < bytes.size()) {
      trie.push_back({static_cast<uint8_t>(bytes[path.size()]), static_cast<uint16_t>(path.size()), kNoTokenHere, 0});
      path.push_back(trie.size() - 1);
    }
    trie.back().token = token;
    previous = bytes;
  }
  close_down_to(0);
  return trie;
}

TokenMask TokenIndex::allowed(Matcher& matcher, Matcher::State state, bool drops_space) const {
  TokenMask mask(size_);
  const int reach = plain_reach(matcher, state);
  std::vector<Matcher::State> states(longest_ + 1, state);
  for (const Slice& slice : slices_) {
    if (slice.most_characters != 0 && slice.most_characters <= reach) {
      mask.allow(slice.tokens);
      continue;
    }
    for (size_t index = 0; index < slice.trie.size();) {
      const TrieNode& node = slice.trie[index];
      const bool is_dropped = drops_space && node.depth == 0 && node.byte == ' ';
      const Matcher::State next = is_dropped ? state : matcher.next(states[node.depth], node.byte);
      if (next == Matcher::kDead) {
        index = node.next_sibling;
        continue;
      }
      states[node.depth + 1] = next;
      if (node.token != kNoTokenHere) mask.allow(node.token);
      ++index;
    }
  }
  return mask;
}

}  // namespace nybble::grammar
