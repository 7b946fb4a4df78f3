#include "generate/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "base/error.h"

namespace nybble::generate {
namespace {

// The likeliest token weighs 2^kWeightBits, so a vocabulary of 2^23 still sums within 64 bits.
constexpr int kWeightBits = 40;
constexpr uint64_t kLargestWeight = uint64_t{1} << kWeightBits;

// 2^exponent, for exponents from 0 to kWeightBits: exact for whole ones, and within 2e-7 for others.
uint64_t weight_of(double exponent) {
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): any nearby integer will do.
  const int whole = static_cast<int>(exponent + 0.5);
  const double x = (exponent - whole) * std::numbers::ln2;
  const double x2 = x * x;
  const double series = (1 + x) + x2 * ((1. / 2 + x * (1. / 6)) + x2 * (1. / 24 + x * (1. / 120) + x2 * (1. / 720)));
  return static_cast<int64_t>(series * static_cast<double>(int64_t{1} << whole));
}

// SplitMix64, whose outputs are unrelated even for neighbouring seeds.
uint64_t random_bits(uint64_t seed, uint64_t number) {
  uint64_t bits = seed + number * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

[[noreturn]] void refuse_logits() {
  fail(
      "the model's logits are NaN or infinite. Its weights may be damaged: download them again, or try --precision "
      "high or more --bits.");
}

// The first of the largest.
TokenId likeliest_token(std::span<const float> logits) {
  TokenId likeliest = 0;
  float largest = -std::numeric_limits<float>::infinity();
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= largest) continue;
    if (std::isnan(logits[token])) refuse_logits();
    largest = logits[token];
    likeliest = token;
  }
  if (std::isinf(largest)) refuse_logits();
  return likeliest;
}

}  // namespace

void Sampling::check() const {
  const auto require = [](bool holds, std::string_view name, double value, std::string_view expected) {
    if (!holds || !std::isfinite(value)) fail("{} is {}, but must be {}. Correct it.", name, value, expected);
  };
  require(temperature >= 0, "temperature", temperature, "a number from 0 up");
  require(top_k >= 0, "top_k", static_cast<double>(top_k), "a number from 0 up");
  require(top_p >= 0 && top_p <= 1, "top_p", top_p, "from 0 to 1");
  require(min_p >= 0 && min_p <= 1, "min_p", min_p, "from 0 to 1");
  require(repetition_penalty > 0, "repetition_penalty", repetition_penalty, "a number above 0");
  require(std::abs(presence_penalty) <= 2, "presence_penalty", presence_penalty, "from -2 to 2");
  require(std::abs(frequency_penalty) <= 2, "frequency_penalty", frequency_penalty, "from -2 to 2");
  for (const auto& [token, bias] : logit_bias) require(std::abs(bias) <= 100, "a logit_bias", bias, "from -100 to 100");
}

Sampler::Sampler(const Sampling& sampling, uint64_t seed, int64_t vocabulary) : sampling_(sampling), seed_(seed) {
  sampling_.check();
  if (sampling_.top_k >= vocabulary) sampling_.top_k = 0;
  if (sampling_.repetition_penalty != 1) {
    last_seen_.resize(vocabulary);
    seen_.reserve(vocabulary);
  }
  if (sampling_.temperature == 0) return;
  top_logits_.reserve(sampling_.top_k);
  candidates_.reserve(vocabulary);
  if (sampling_.top_p < 1 || sampling_.typical_p < 1) borderline_.reserve(vocabulary);
}

void Sampler::remember(TokenId token) {
  if (last_seen_.empty()) return;
  if (last_seen_[token] == 0) seen_.push_back(token);
  last_seen_[token] = ++length_;
}

void Sampler::remember_answered(TokenId token) {
  remember(token);
  if (sampling_.presence_penalty != 0 || sampling_.frequency_penalty != 0) ++answered_[token];
}

void Sampler::penalize(std::span<float> logits) const {
  for (const auto& [token, bias] : sampling_.logit_bias) logits[token] += bias;
  const auto penalty = static_cast<float>(sampling_.repetition_penalty);
  for (const TokenId token : seen_) {
    if (sampling_.penalty_window != 0 && length_ - last_seen_[token] >= sampling_.penalty_window) continue;
    logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  }
  for (const auto& [token, count] : answered_)
    logits[token] -=
        static_cast<float>(sampling_.presence_penalty + sampling_.frequency_penalty * static_cast<double>(count));
}

float Sampler::least_of_top_k(std::span<const float> logits) {
  if (sampling_.top_k == 0) return std::numeric_limits<float>::lowest();
  top_logits_.assign(logits.begin(), logits.begin() + sampling_.top_k);
  std::make_heap(top_logits_.begin(), top_logits_.end(), std::greater());
  for (const float logit : logits.subspan(sampling_.top_k)) {
    if (logit <= top_logits_.front()) continue;
    std::pop_heap(top_logits_.begin(), top_logits_.end(), std::greater());
    top_logits_.back() = logit;
    std::push_heap(top_logits_.begin(), top_logits_.end(), std::greater());
  }
  return top_logits_.front();
}

// Tokens that tie with the last of the top k are kept too.
void Sampler::gather_candidates(std::span<const float> logits, float largest) {
  const float least = least_of_top_k(logits);
  const double scale = std::min(std::numbers::log2e / sampling_.temperature, std::numeric_limits<double>::max());
  candidates_.clear();
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] < least) continue;
    const double exponent = kWeightBits + (static_cast<double>(logits[token]) - largest) * scale;
    if (exponent >= 0) candidates_.push_back({weight_of(exponent), token, static_cast<float>(exponent)});
  }
}

// The mass of each power of two tells among which candidates the sum reaches top-p. Only those are halved further.
Sampler::Candidate Sampler::last_of_top_p() {
  std::array<uint64_t, kWeightBits + 2> mass_by_width = {};
  uint64_t total = 0;
  for (const Candidate& candidate : candidates_) {
    mass_by_width[std::bit_width(candidate.weight)] += candidate.weight;
    total += candidate.weight;
  }
  auto missing = static_cast<uint64_t>(std::ceil(sampling_.top_p * static_cast<double>(total)));
  missing = std::clamp<uint64_t>(missing, 1, total);
  size_t width = mass_by_width.size() - 1;
  for (; mass_by_width[width] < missing; --width) missing -= mass_by_width[width];

  borderline_.clear();
  for (const Candidate& candidate : candidates_) {
    if (static_cast<size_t>(std::bit_width(candidate.weight)) == width) borderline_.push_back(candidate);
  }
  std::span<Candidate> open = borderline_;
  while (open.size() > 1) {
    const size_t half = open.size() / 2;
    std::nth_element(open.begin(), open.begin() + half, open.end(),
                     [](const Candidate& a, const Candidate& b) { return a.is_likelier_than(b); });
    uint64_t mass = 0;
    for (const Candidate& candidate : open.first(half)) mass += candidate.weight;
    open = mass >= missing ? open.first(half) : open.subspan(half);
    if (mass < missing) missing -= mass;
  }
  return open.front();
}

uint64_t Sampler::total_weight() const {
  uint64_t total = 0;
  for (const Candidate& candidate : candidates_) total += candidate.weight;
  return total;
}

// The entropy, in bits, is log2(total weight) less this. So the filters that use it need no logarithm.
double Sampler::mean_exponent() const {
  double sum = 0;
  for (const Candidate& candidate : candidates_) sum += static_cast<double>(candidate.weight) * candidate.exponent;
  return sum / static_cast<double>(total_weight());
}

// Keeps the tokens whose surprisal is nearest to the entropy, until their probabilities add up to typical-p.
void Sampler::keep_typical() {
  const auto distance = [mean = mean_exponent()](const Candidate& candidate) {
    return std::abs(candidate.exponent - mean);
  };
  borderline_.assign(candidates_.begin(), candidates_.end());
  std::ranges::sort(borderline_, {}, distance);
  const double wanted = sampling_.typical_p * static_cast<double>(total_weight());
  auto last = borderline_.begin();
  for (uint64_t mass = last->weight; static_cast<double>(mass) < wanted; mass += last->weight) ++last;
  std::erase_if(candidates_, [&](const Candidate& candidate) { return distance(candidate) > distance(*last); });
}

// The likeliest always stays.
void Sampler::cut_below(double weight) {
  const uint64_t largest = std::ranges::max(candidates_, {}, &Candidate::weight).weight;
  const uint64_t least = std::min(static_cast<uint64_t>(weight), largest);
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.weight < least; });
}

TokenId Sampler::draw(uint64_t number) const {
  auto point = static_cast<uint64_t>(static_cast<__uint128_t>(random_bits(seed_, number)) * total_weight() >> 64);
  auto chosen = candidates_.begin();
  for (; point >= chosen->weight; ++chosen) point -= chosen->weight;
  return chosen->token;
}

TokenId Sampler::sample(std::span<float> logits) {
  penalize(logits);
  return choose(logits);
}

TokenId Sampler::foresee(std::span<float> logits, int64_t ahead) {
  penalize(logits);
  return choose_with(draws_ + 1 + ahead, logits);
}

TokenId Sampler::choose_with(uint64_t draw_number, std::span<const float> logits) {
  const TokenId likeliest = likeliest_token(logits);
  if (sampling_.temperature == 0) return likeliest;
  gather_candidates(logits, logits[likeliest]);

  // Both filters keep a run of the likeliest, so together they keep the shorter.
  Candidate last = {static_cast<uint64_t>(sampling_.min_p * kLargestWeight), std::numeric_limits<TokenId>::max()};
  if (sampling_.top_p < 1) {
    const Candidate last_by_mass = last_of_top_p();
    if (last_by_mass.is_likelier_than(last)) last = last_by_mass;
  }
  if (last.weight > 0)
    std::erase_if(candidates_, [&](const Candidate& candidate) { return last.is_likelier_than(candidate); });

  if (sampling_.typical_p < 1) keep_typical();
  if (sampling_.epsilon_cutoff > 0) cut_below(sampling_.epsilon_cutoff * static_cast<double>(total_weight()));
  if (const double eta = sampling_.eta_cutoff; eta > 0) {
    const auto typical_weight = static_cast<double>(weight_of(mean_exponent()));
    cut_below(std::min(eta * static_cast<double>(total_weight()), std::sqrt(eta) * typical_weight));
  }
  return draw(draw_number);
}

}  // namespace nybble::generate
