#include "generate/draft_model.h"

#include <algorithm>
#include <limits>

namespace nybble::generate {

DraftModel::DraftModel(std::shared_ptr<const runtime::Model> model, int64_t target_vocabulary)
    : model_(std::move(model)),
      decoder_(model_),
      tree_(model_->cache_layout()),
      vocabulary_(runtime::decoder_of(*model_).vocabulary),
      target_vocabulary_(target_vocabulary),
      logits_(std::max(vocabulary_, target_vocabulary_), -std::numeric_limits<float>::infinity()) {}

std::span<float> DraftModel::predict(DraftState& state, std::span<const TokenId> text, int64_t /*guessed*/) {
  if (std::ssize(text) > model_->context() || std::ranges::max(text) >= vocabulary_) return {};
  std::optional<runtime::Sequence>& sequence = state.sequence;
  if (!sequence) {
    sequence.emplace(model_).append(text);
    tree_.restore(*sequence);
    tree_.trim(0);
  }
  // The last token is read again if need be, for its logits.
  sequence->truncate(std::ranges::mismatch(text.first(text.size() - 1), sequence->tokens()).in1 - text.begin());
  const runtime::Advance advance = {&*sequence, text.subspan(sequence->length()),
                                    std::span(logits_).first(vocabulary_)};
  decoder_.advance({&advance, 1});
  return std::span(logits_).first(target_vocabulary_);
}

int64_t DraftModel::unread(const DraftState& state, int64_t length) const {
  return std::max<int64_t>(length - (state.sequence ? state.sequence->length() : 0), 0);
}

void DraftModel::remember(const DraftState& state) {
  if (state.sequence) tree_.remember(*state.sequence, state.sequence->cached(), 0);
}

}  // namespace nybble::generate
