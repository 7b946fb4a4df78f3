#include "generate/draft_model.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace nybble::generate {
namespace {

float probability_of(TokenId token, std::span<const float> logits) {
  constexpr float kNegligible = -8;
  float total = 0;
  for (const float logit : logits) {
    if (logit - logits[token] > kNegligible) total += std::exp(logit - logits[token]);
  }
  return 1 / total;
}

}  // namespace

DraftModel::DraftModel(std::shared_ptr<const runtime::Model> model, int64_t target_vocabulary)
    : model_(std::move(model)),
      decoder_(model_),
      tree_(model_->cache_layout()),
      vocabulary_(runtime::decoder_of(*model_).vocabulary),
      target_vocabulary_(target_vocabulary),
      logits_(std::max(vocabulary_, target_vocabulary_), -std::numeric_limits<float>::infinity()) {}

std::optional<DraftModel::Prediction> DraftModel::predict(std::optional<runtime::Sequence>& sequence,
                                                          std::span<const TokenId> text, Sampler& sampler,
                                                          int64_t ahead) {
  if (std::ssize(text) > model_->context() || std::ranges::max(text) >= vocabulary_) return std::nullopt;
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

  const std::span<float> logits = std::span(logits_).first(target_vocabulary_);
  const TokenId token = sampler.foresee(logits, ahead);
  return Prediction{token, probability_of(token, logits)};
}

}  // namespace nybble::generate
