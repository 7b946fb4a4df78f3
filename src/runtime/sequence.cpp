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

Sequence::Sequence(std::shared_ptr<const Model> model) : model_(std::move(model)), cache_(model_->make_kv_cache()) {
  decoder_of(*model_);
}

void Sequence::truncate(int64_t length) {
  tokens_.resize(std::clamp<int64_t>(length, 0, this->length()));
  if (!embeddings_.empty()) embeddings_.resize(std::ranges::count_if(tokens_, is_embedding));
  marks_.erase(marks_.upper_bound(this->length()), marks_.end());
  go_back_to(std::min(cached_, this->length()));
  // The page that the next token goes into is kept.
  cache_.truncate(cached_ + 1);
}

void Sequence::restart() {
  tokens_.clear();
  embeddings_.clear();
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
    const auto token = static_cast<int32_t>(-1 - std::ssize(embeddings_));
    embeddings_.push_back(Tensor::from(std::vector(rows.begin(), rows.begin() + width), {width}));
    append({&token, 1});
  }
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
  const int64_t end = std::min({length(), cached_ + most, next_mark != marks_.end() ? *next_mark : length()});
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
