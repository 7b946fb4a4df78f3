#include "runtime/sequence.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace nybble::runtime {
namespace {

// Copying a state costs about as much as decoding one token, so this spacing costs under 1%.
constexpr int64_t kSnapshotSpacing = 256;
// A mark ends a step early, which costs about as much as reading this many tokens again.
constexpr int64_t kLeastMarkSpacing = 12;

}  // namespace

const DecoderInfo& decoder_of(const Model& model) {
  if (!model.decoder())
    fail("{}: this model does not generate text. Use a decoder, such as Llama or GPT-2.", model.source().name);
  return *model.decoder();
}

void check_token(const DecoderInfo& info, int64_t token) {
  if (token < 0 || token >= info.vocabulary) {
    fail("there is no token {}: the vocabulary has {}. Use the tokenizer that belongs to the model.", token,
         info.vocabulary);
  }
}

Sequence::Sequence(std::shared_ptr<const Model> model, std::shared_ptr<Encoding> encoding)
    : model_(std::move(model)), encoding_(std::move(encoding)), cache_(model_->make_kv_cache()) {
  const DecoderInfo& info = decoder_of(*model_);
  if (!info.encoder) {
    NYBBLE_ASSERT(!encoding_);
    return;
  }
  in_context(model_->source().name, [&] {
    if (!encoding_) fail("it has an encoder, so it cannot read tokens alone. Use generate, transcribe or run.");
    if (!info.encoder->reads_tokens) return;
    if (encoded_positions() == 0) fail("the encoder's input is empty. Give a text.");
    if (encoded_positions() > info.encoder->most_positions) {
      fail("the text has {} tokens, but the encoder takes at most {}. Shorten it.", encoded_positions(),
           info.encoder->most_positions);
    }
    for (const int64_t token : encoding_->input.values<int64_t>()) check_token(info, token);
  });
}

int64_t Sequence::encoded_positions() const {
  const EncoderInfo& encoder = model_->decoder().value().encoder.value();
  return encoder.reads_tokens ? encoding_->input.size() : encoder.most_positions;
}

const Sequence::PlacedImage* Sequence::latest_image(int64_t position) const {
  const auto after = std::ranges::upper_bound(images_, position, {}, &PlacedImage::first);
  return after == images_.begin() ? nullptr : &*std::prev(after);
}

const Sequence::PlacedImage* Sequence::image_at(int64_t position) const {
  const PlacedImage* const image = latest_image(position);
  return image != nullptr && position < image->end ? image : nullptr;
}

int64_t Sequence::key_at(int64_t position) const {
  const PlacedImage* const image = image_at(position);
  if (image == nullptr) return tokens_[position];
  const Digest& digest = image->rows->digest;
  return static_cast<int64_t>(digest.low + (digest.high | 1) * (position - image->first)) | INT64_MIN;
}

// An image takes up as many places as its longer side has rows.
std::array<int32_t, 3> Sequence::places_at(int64_t position) const {
  const auto places = [](int64_t time, int64_t row, int64_t column) {
    return std::array{static_cast<int32_t>(time), static_cast<int32_t>(time + row),
                      static_cast<int32_t>(time + column)};
  };
  const PlacedImage* const image = latest_image(position);
  if (image == nullptr) return places(position, 0, 0);
  const int64_t width = image->rows->width;
  if (position >= image->end)
    return places(image->place + std::max(image->rows->height, width) + position - image->end, 0, 0);
  return places(image->place, (position - image->first) / width, (position - image->first) % width);
}

int64_t Sequence::end_seen_from(int64_t position) const {
  if (encoding_) return encoded_positions();
  const PlacedImage* const image = image_at(position);
  return image != nullptr ? image->end : position + 1;
}

void Sequence::truncate(int64_t length) {
  tokens_.resize(std::clamp<int64_t>(length, 0, this->length()));
  while (!images_.empty() && images_.back().first >= this->length()) images_.pop_back();
  if (!images_.empty()) images_.back().end = std::min(images_.back().end, this->length());
  marks_.erase(marks_.upper_bound(this->length()), marks_.end());
  go_back_to(std::min(cached_, this->length()));
  // The page that the next token goes into is kept.
  cache_.truncate(cached_ + 1);
}

void Sequence::restart() {
  tokens_.clear();
  images_.clear();
  marks_.clear();
  go_back_to(0);
}

void Sequence::append(std::span<const int32_t> tokens) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  const DecoderInfo& info = model_->decoder().value();
  const bool is_past = info.rope_switch > 0 && length() > info.rope_switch;
  if (std::exchange(is_past_rope_switch_, is_past) != is_past && info.rereads_at_rope_switch) go_back_to(0);
}

void Sequence::append_embeddings(std::span<const float> rows) {
  const int64_t width = model_->decoder().value().width;
  for (; !rows.empty(); rows = rows.subspan(width)) {
    const std::span<const float> row = rows.first(width);
    ImageRows lone = {.digest = digest_of(std::as_bytes(row)),
                      .embeddings = Tensor::from(std::vector(row.begin(), row.end()), {1, width})};
    append_image(std::make_shared<ImageRows>(std::move(lone)), 0);
  }
}

void Sequence::append_image(std::shared_ptr<ImageRows> image, int32_t placeholder) {
  const int64_t count = image->count();
  images_.push_back({std::move(image), length(), length() + count, places_at(length())[0]});
  append(std::vector(count, placeholder));
}

int64_t Sequence::room_for_guesses() const {
  const DecoderInfo& info = model_->decoder().value();
  if (unread() != 1 || marks_.upper_bound(cached_) != marks_.end()) return 0;
  if (info.rope_switch > 0 && !is_past_rope_switch_) return std::min(info.rope_switch, model_->context()) - length();
  // Dynamic RoPE's angles depend on the length.
  return is_past_rope_switch_ && !info.rereads_at_rope_switch ? 0 : model_->context() - length();
}

void Sequence::append_guesses(std::span<const int32_t> tokens) {
  if (tokens.empty()) return;
  if (is_recurrent()) before_guesses_ = {cached_, cache_.state()};
  append(tokens);
  guesses_ = std::ssize(tokens);
}

void Sequence::keep_guesses(int64_t count) {
  const int64_t kept = length() - std::exchange(guesses_, 0) + count;
  std::optional<Snapshot> before = std::exchange(before_guesses_, std::nullopt);
  if (before && cached_ > kept) {
    cached_ = before->position;
    cache_.set_state(std::move(before->state));
  }
  if (kept < length()) truncate(kept);
}

void Sequence::adopt(std::span<const PageSet> pages, std::vector<Snapshot> snapshots, int64_t length) {
  NYBBLE_ASSERT(this->pages().empty() && length <= this->length());
  for (const PageSet& set : pages) cache_.add_pages(set);
  snapshots_ = std::move(snapshots);
  is_recurrent() ? go_back_to_snapshot(length) : go_back_to(length);
  thin_out(snapshots_, cache_.layout().snapshots);
  cache_.truncate(cached_);
}

void Sequence::mark(int64_t position) {
  if (is_recurrent() && position >= cached_ + kLeastMarkSpacing) marks_.insert(position);
}

std::vector<Snapshot> Sequence::snapshots() const {
  std::vector<Snapshot> all = snapshots_;
  if (is_recurrent() && cached_ > (all.empty() ? 0 : all.back().position))
    all.push_back({cached_, cache_.state(), marks_.contains(cached_)});
  return all;
}

int64_t Sequence::prepare_to_read(int64_t most) {
  const int64_t latest = snapshots_.empty() ? 0 : snapshots_.back().position;
  if (is_recurrent() && (marks_.contains(cached_) || cached_ >= latest + kSnapshotSpacing)) {
    snapshots_ = snapshots();
    thin_out(snapshots_, cache_.layout().snapshots);
  }
  const auto next_mark = marks_.lower_bound(cached_ + (marks_.contains(cached_) ? kLeastMarkSpacing : 1));
  int64_t end = std::min({length(), cached_ + most, next_mark != marks_.end() ? *next_mark : length()});
  if (model_->decoder().value().vision.sees_whole_images) end = end_seen_from(end - 1);
  model_->platform().make_way_for([&] { cache_.prepare_to_write(cached_, end); });
  return end;
}

void Sequence::go_back_to(int64_t position) {
  position = cache_.last_resumable(position);
  if (is_recurrent() && position < cached_) return go_back_to_snapshot(position);
  cached_ = position;
}

void Sequence::go_back_to_snapshot(int64_t position) {
  const auto is_usable = [&](int64_t at) { return at <= position && cache_.last_resumable(at) == at; };
  while (!snapshots_.empty() && !is_usable(snapshots_.back().position)) snapshots_.pop_back();
  cached_ = snapshots_.empty() ? 0 : snapshots_.back().position;
  if (!snapshots_.empty()) cache_.set_state(snapshots_.back().state);
}

}  // namespace nybble::runtime
