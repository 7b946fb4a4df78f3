#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "runtime/model.h"
#include "runtime/prompt_parts.h"
#include "runtime/snapshots.h"

namespace nybble::runtime {

// Throws if the model does not generate text.
const DecoderInfo& decoder_of(const Model& model);
// Throws unless the vocabulary has it.
void check_token(const DecoderInfo& info, int64_t token);

// The tokens that a language model has read, with their keys and values. A copy is a fork: it shares the cache's pages
// until either is written. For one thread at a time, though forks may go to different threads.
class Sequence {
 public:
  // Throws unless there is an encoding just if the model has an encoder, and it suits that.
  explicit Sequence(std::shared_ptr<const Model> model, std::shared_ptr<Encoding> encoding = {});

  bool has_encoding() const { return encoding_ != nullptr; }
  // An embedding has the token that was given in its place.
  const std::vector<int32_t>& tokens() const { return tokens_; }
  // A token, or for an embedding a negative hash. Without an encoding, equal keys up to here mean equal caches.
  int64_t key_at(int64_t position) const;
  int64_t length() const { return std::ssize(tokens_); }
  // Forgets all but the first `length` tokens, if it has more. Those behind a freed window, or after the latest
  // snapshot of a recurrent state, become unread.
  void truncate(int64_t length);
  // Forgets every token, but keeps the memory for the next ones.
  void restart();

  // The tokens must be in the vocabulary, fit the context, and not be this sequence's own. They are not read yet.
  void append(std::span<const int32_t> tokens);
  // The same for embeddings, [count, width], in the place of tokens.
  void append_embeddings(std::span<const float> rows);
  void append_image(std::shared_ptr<ImageRows> image, int32_t placeholder);
  // Tokens that may be taken back cheaply, once they have been read with the one unread token before them. There
  // must be no more than `room_for_guesses`, and nothing else may change the sequence until `keep_guesses`.
  void append_guesses(std::span<const int32_t> tokens);
  int64_t guesses() const { return guesses_; }
  // As many as leave the earlier rows' bits as they are.
  int64_t room_for_guesses() const;
  // Forgets all but the first `count`. A recurrent model must then read those, and the token before them, again.
  void keep_guesses(int64_t count);
  // How many of the tokens the cache holds, and how many it does not.
  int64_t cached() const { return cached_; }
  int64_t unread() const { return length() - cached_; }

  bool is_past_rope_switch() const { return is_past_rope_switch_; }
  std::span<const PageSet> pages() const { return cache_.pages(); }
  // Takes the pages and snapshots in which another sequence has the first `length` tokens, if it has read nothing
  // itself.
  void adopt(std::span<const PageSet> pages, std::vector<Snapshot> snapshots, int64_t length);

  // Asks for a snapshot when reading gets to this position. A model without recurrent layers needs none.
  void mark(int64_t position);
  // In order. The last is its present state.
  std::vector<Snapshot> snapshots() const;

 private:
  friend class Decoder;

  struct PlacedImage {
    std::shared_ptr<ImageRows> rows;
    int64_t first;
    int64_t end;
    int64_t place;  // For RoPE, of its first row.
  };

  // The last that starts at this position or before it; and the one that has it. Either may be null.
  const PlacedImage* latest_image(int64_t position) const;
  const PlacedImage* image_at(int64_t position) const;
  std::array<int32_t, 3> places_at(int64_t position) const;
  // After the last position of the encoding, or else of the sequence, that this one sees.
  int64_t end_seen_from(int64_t position) const;
  int64_t encoded_positions() const;
  bool is_recurrent() const { return cache_.layout().state_bytes() > 0; }
  // Gets ready to read up to `most` tokens, and gives where that will end.
  int64_t prepare_to_read(int64_t most);
  // Makes the tokens from there on unread, and perhaps some more.
  void go_back_to(int64_t position);
  void go_back_to_snapshot(int64_t position);

  std::shared_ptr<const Model> model_;
  std::vector<int32_t> tokens_;
  std::shared_ptr<Encoding> encoding_;
  std::vector<PlacedImage> images_;  // In order. They are kept, since a sequence may have to be read again.
  KvCache cache_;
  int64_t cached_ = 0;
  std::vector<Snapshot> snapshots_;
  std::set<int64_t> marks_;
  int64_t guesses_ = 0;
  std::optional<Snapshot> before_guesses_;
  bool is_past_rope_switch_ = false;
};

}  // namespace nybble::runtime
