#include "generate/drafter.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace nybble::generate {
namespace {

// The least length of a match, for each kind of copy.
constexpr auto kMatchLengths = std::to_array<int64_t>({1, 2, 3, 4, 6, 9, 14});
constexpr double kUsualModelChance = 0.7;

float probability_of(TokenId token, std::span<const float> logits) {
  constexpr float kNegligible = -8;
  float total = 0;
  for (const float logit : logits) {
    if (logit - logits[token] > kNegligible) total += std::exp(logit - logits[token]);
  }
  return 1 / total;
}

}  // namespace

// The usual chance counts as a few guesses, and old ones fade.
void Drafter::HitRate::note(bool is_hit) {
  constexpr int kUsualWeight = 4;
  constexpr int kMemory = 48;
  count_ = std::min(count_ + 1, kMemory);
  chance_ += ((is_hit ? 1 : 0) - chance_) / (count_ + kUsualWeight);
}

Drafter::Drafter()
    : rates_{0.12, 0.25, 0.4, 0.55, 0.7, 0.8, 0.92, 0.3, 0.45, 0.6, 0.75, 0.93}, model_rate_(kUsualModelChance) {}

// What followed the longest earlier match of the text's end; of equals, the latest.
std::optional<Drafter::Guess> Drafter::copy_from_text() const {
  static_assert(kMatchLengths.size() == kCopyKinds);
  int64_t longest = 0;
  TokenId follower = 0;
  const auto end = text_.rbegin();
  for (auto match = end; longest < kMatchLengths.back();) {
    match = std::find(match + 1, text_.rend(), *end);
    if (match == text_.rend()) break;
    const int64_t reach = std::min<int64_t>(kMatchLengths.back(), text_.rend() - match);
    const int64_t length = std::mismatch(match, match + reach, end).first - match;
    if (length <= longest) continue;
    longest = length;
    follower = match[-1];
  }
  if (longest == 0) return std::nullopt;
  return Guess{follower,
               static_cast<size_t>(std::ranges::upper_bound(kMatchLengths, longest) - kMatchLengths.begin() - 1)};
}

std::optional<Drafter::Guess> Drafter::ask_model(Sampler& sampler, Guessing& guessing) {
  const bool has_kept_up = guessing.model->unread(state_, std::ssize(text_)) <= 2;
  const auto start = std::chrono::steady_clock::now();
  std::optional<Guess> guess;
  try {
    const std::span<float> logits = guessing.model->predict(state_, text_, std::ssize(guesses_));
    if (!logits.empty()) {
      const TokenId token = sampler.foresee(logits, std::ssize(guesses_));
      const auto band = static_cast<size_t>(probability_of(token, logits) * kModelKinds);
      guess = {token, kCopyKinds + std::min(band, kModelKinds - 1)};
    }
  } catch (const std::exception&) {
    state_ = {};  // The text goes on without it.
  }
  if (!guess) {
    model_rate_ = 0;
    return std::nullopt;
  }
  if (has_kept_up && guessing.is_timed)
    guessing.costs.note_draft(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  guessing.outlook.cost += guessing.costs.draft();
  return guess;
}

// The model must first read what it has missed, which then serves the next few dozen steps too.
double Drafter::cost_of_asking(const Guessing& guessing) const {
  constexpr double kStepsServed = 64;
  const auto unread = static_cast<double>(guessing.model->unread(state_, std::ssize(text_)));
  return guessing.costs.draft() * (1 + guessing.costs.row() * unread / kStepsServed);
}

bool Drafter::ends_rest() {
  if (++rested_ < rest_) return false;
  rested_ = 0;
  rest_ *= 2;
  return true;
}

std::span<const TokenId> Drafter::guess(std::span<const TokenId> text, Sampler& sampler, int64_t most,
                                        Guessing& guessing) {
  text_.assign(text.begin(), text.end());
  guesses_.clear();
  checked_ = 0;
  Outlook& outlook = guessing.outlook;
  for (double chance = 1;;) {
    const auto row_cost = [&] { return guessing.costs.row() * (guessing.rereads_after_miss ? 2 - chance : 1); };
    bool has_room = std::ssize(guesses_) < most;
    std::optional<Guess> next = copy_from_text();
    if (guessing.model != nullptr && has_room) {
      const bool is_likelier = !next || model_rate_.chance() > rates_[next->kind].chance();
      const double cost = row_cost() + cost_of_asking(guessing);
      if (is_likelier && guessing.pays(chance * model_rate_.chance(), cost)) {
        next = ask_model(sampler, guessing);
      } else if (is_likelier && guesses_.empty() && guessing.pays(kUsualModelChance, cost) && ends_rest()) {
        next = ask_model(sampler, guessing);
        has_room = false;
      }
    }
    if (!next) break;
    guesses_.push_back(*next);
    chance *= rates_[next->kind].chance();
    if (!has_room || !guessing.pays(chance, row_cost())) break;
    outlook.tokens += chance;
    outlook.cost += row_cost();
    text_.push_back(next->token);
  }
  return std::span(text_).subspan(text.size());
}

void Drafter::learn(TokenId token) {
  if (checked_ == guesses_.size()) return;
  const Guess& guess = guesses_[checked_];
  const bool is_hit = guess.token == token;
  rates_[guess.kind].note(is_hit);
  if (guess.kind >= kCopyKinds) {
    model_rate_.note(is_hit);
    if (is_hit) rest_ = std::max(rest_ / 4, kShortestRest);
  }
  checked_ = is_hit ? checked_ + 1 : guesses_.size();
}

}  // namespace nybble::generate
