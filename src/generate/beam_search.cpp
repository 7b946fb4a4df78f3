#include "generate/beam_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "base/error.h"
#include "generate/logprobs.h"

namespace nybble::generate {

BeamSearch::BeamSearch(const BeamSettings& settings, runtime::Sequence prompt, int64_t most_tokens,
                       std::vector<TokenId> end_tokens)
    : settings_(settings),
      prompt_length_(prompt.length()),
      most_tokens_(most_tokens),
      end_tokens_(std::move(end_tokens)) {
  const TokenId last = prompt.tokens().back();
  prompt.truncate(prompt_length_ - 1);
  beams_.push_back({std::move(prompt), last});
}

void BeamSearch::add_advances(std::span<float> logits, std::vector<runtime::Advance>& advances) {
  const size_t vocabulary = logits.size() / beams_.size();
  for (size_t index = 0; index < beams_.size(); ++index)
    advances.push_back(
        {&beams_[index].sequence, {&beams_[index].next, 1}, logits.subspan(index * vocabulary, vocabulary)});
}

// Enough that the beams can be filled even if each one's best are the end tokens.
std::vector<BeamSearch::Candidate> BeamSearch::best_candidates(std::span<float> logits, Rules rules) const {
  const size_t wanted = std::max<size_t>(2, 1 + end_tokens_.size()) * settings_.count;
  const size_t vocabulary = logits.size() / beams_.size();
  std::vector<Candidate> best;
  float least = -std::numeric_limits<float>::infinity();
  for (size_t beam = 0; beam < beams_.size(); ++beam) {
    const std::span<float> scores = logits.subspan(beam * vocabulary, vocabulary);
    const auto total = static_cast<float>(log_total(scores));
    if (!std::isfinite(total) || std::ranges::any_of(scores, [](float logit) { return std::isnan(logit); }))
      fail("its logits are not finite. Its weights may be damaged: download them again.");
    for (float& score : scores) score -= total;
    rules(beams_[beam].sequence.tokens(), scores);
    for (TokenId token = 0; token < std::ssize(scores); ++token) {
      const float score = beams_[beam].score + scores[token];
      if (score <= least) continue;
      best.insert(std::ranges::upper_bound(best, score, std::greater(), &Candidate::score), {score, beam, token});
      if (best.size() > wanted) best.pop_back();
      if (best.size() == wanted) least = best.back().score;
    }
  }
  return best;
}

float BeamSearch::normalized(float score, int64_t length) const {
  return score / static_cast<float>(std::pow(static_cast<double>(length), settings_.length_penalty));
}

void BeamSearch::finish(const Candidate& candidate) {
  const std::vector<TokenId>& text = beams_[candidate.beam].sequence.tokens();
  Answer answer = {{text.begin() + prompt_length_, text.end()}, normalized(candidate.score, length_)};
  answer.tokens.push_back(candidate.token);
  const auto place = std::ranges::upper_bound(finished_, answer.score, std::greater(), &Answer::score);
  finished_.insert(place, std::move(answer));
  if (std::ssize(finished_) > settings_.count) finished_.pop_back();
}

bool BeamSearch::may_improve(float best_open_score) const {
  using Stopping = BeamSettings::Stopping;
  if (std::ssize(finished_) < settings_.count) return true;
  if (settings_.stopping == Stopping::when_full) return false;
  const bool gains_by_length = settings_.stopping == Stopping::when_unable_to_improve && settings_.length_penalty > 0;
  return normalized(best_open_score, gains_by_length ? most_tokens_ : length_) > finished_.back().score;
}

const BeamSearch::Answer* BeamSearch::choose(std::span<float> logits, Rules rules) {
  const std::vector<Candidate> candidates = best_candidates(logits, rules);
  ++length_;
  std::vector<Beam> next;
  for (int64_t rank = 0; rank < std::ssize(candidates); ++rank) {
    const Candidate& candidate = candidates[rank];
    const bool ends = length_ == most_tokens_ || std::ranges::count(end_tokens_, candidate.token) != 0;
    if (ends && rank < settings_.count) finish(candidate);
    if (!ends && std::ssize(next) < settings_.count)
      next.push_back({beams_[candidate.beam].sequence, candidate.token, candidate.score});
  }
  beams_ = std::move(next);
  if (!beams_.empty() && may_improve(beams_.front().score)) return nullptr;
  if (finished_.empty()) fail("its generation settings forbid every token. Correct its generation_config.json.");
  return &finished_.front();
}

}  // namespace nybble::generate
