#include "quant/fixed_transform.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include "base/elements.h"

namespace nybble {
namespace {

double weight_at(const Weights& weights, int64_t row, int64_t place) {
  const int64_t channels = weights.format.shape.channels;
  const int64_t index =
      row * weights.row_stride + place / channels * weights.tap_stride + place % channels * weights.channel_stride;
  return load_double(weights.format.code.dtype, weights.data.data(), index);
}

// The `sample`th of a sequence that covers [0, count) evenly, if `step` is irrational.
int64_t spread_sample(int sample, double step, int64_t count) {
  return static_cast<int64_t>(std::fmod((sample + 1) * step, 1.0) * static_cast<double>(count));
}

constexpr double kRowStep = 0.7548776662;
constexpr double kPlaceStep = 0.5698402910;

// Its filters have no negative weight, and each shuts out most of the inputs.
bool is_filterbank(const Weights& weights) {
  constexpr int kSampledRows = 16;
  constexpr double kStopBand = 1.0 / 256;
  const WeightShape& shape = weights.format.shape;
  std::vector<double> filter;
  int64_t in_stop_bands = 0;
  for (int sample = 0; sample < kSampledRows; ++sample) {
    const int64_t row = spread_sample(sample, kRowStep, shape.rows);
    filter.clear();
    for (int64_t place = 0; place < shape.depth(); ++place) {
      if (!(filter.emplace_back(weight_at(weights, row, place)) >= 0)) return false;
    }
    const double faint = kStopBand * std::ranges::max(filter);
    in_stop_bands += std::ranges::count_if(filter, [faint](double weight) { return weight < faint; });
  }
  return 2 * in_stop_bands >= kSampledRows * shape.depth();
}

// In a sum of three sinusoids, such as one under a Hann window, each value is a fixed mix of the sums of its three
// nearest pairs of neighbours. Any smooth envelope comes close to that over a short stretch.
constexpr size_t kNeighbourPairs = 3;
constexpr size_t kStretch = 16;
using Stretch = std::array<double, kStretch>;
using Middle = std::array<double, kStretch - 2 * kNeighbourPairs>;

double dot_of(const Middle& a, const Middle& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

// The cosine of the stretch's frequency, if the best such mix leaves next to nothing. Of trained weights it leaves
// most, and of smooth ones a hundredth.
std::optional<double> tone_of(const Stretch& stretch) {
  constexpr double kMostEnergyLeft = 1e-5;
  // The sums at distances 3, 2 and 1, and last the values themselves, twice over.
  std::array<Middle, kNeighbourPairs + 1> terms{};
  for (size_t term = 0; term < terms.size(); ++term) {
    for (size_t i = 0; i < terms[term].size(); ++i)
      terms[term][i] = stretch[i + term] + stretch[i + 2 * kNeighbourPairs - term];
  }
  const double energy = dot_of(terms.back(), terms.back());
  const double tone = dot_of(terms[kNeighbourPairs - 1], terms.back()) / energy;
  for (size_t term = 0; term < kNeighbourPairs; ++term) {
    const double square = dot_of(terms[term], terms[term]);
    for (size_t later = term + 1; later < terms.size() && square > 0; ++later) {
      const double share = dot_of(terms[later], terms[term]) / square;
      for (size_t i = 0; i < terms[later].size(); ++i) terms[later][i] -= share * terms[term][i];
    }
  }
  return dot_of(terms.back(), terms.back()) < kMostEnergyLeft * energy ? std::optional(tone) : std::nullopt;
}

// A stretch may cross a seam, such as that between real and imaginary parts, so several vote.
bool is_made_of_sinusoids(const Weights& weights) {
  constexpr int kMostSamples = 128;
  constexpr int kVotes = 5;
  const WeightShape& shape = weights.format.shape;
  const int64_t starts = shape.depth() - int64_t{kStretch} + 1;
  if (starts < 1) return false;
  std::vector<double> tones;
  int against = 0;
  for (int sample = 0; sample < kMostSamples && std::ssize(tones) < kVotes && against < kVotes; ++sample) {
    const int64_t row = spread_sample(sample, kRowStep, shape.rows);
    int64_t place = spread_sample(sample, kPlaceStep, starts);
    Stretch stretch;
    for (double& weight : stretch) weight = weight_at(weights, row, place++);
    // Padding, pruning and constants say nothing.
    if (std::ranges::count(stretch, 0.0) > std::ssize(stretch) / 2 ||
        std::ranges::count(stretch, stretch.front()) == std::ssize(stretch))
      continue;
    if (const std::optional<double> tone = tone_of(stretch)) {
      tones.push_back(*tone);
    } else {
      ++against;
    }
  }
  if (std::ssize(tones) < kVotes) return false;
  // Many rows of one tone, such as a ramp or a wave that fills a test's matrix, tell no frequencies apart.
  constexpr int64_t kFewFilters = 8;
  constexpr double kSameTone = 2e-3;
  return shape.rows <= kFewFilters || std::ranges::max(tones) - std::ranges::min(tones) > kSameTone;
}

}  // namespace

bool is_fixed_transform(const Weights& weights) {
  return weights.format.shape.size() > 0 && (is_filterbank(weights) || is_made_of_sinusoids(weights));
}

}  // namespace nybble
