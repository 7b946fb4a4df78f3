#include "measure/divergence.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "base/elements.h"

namespace nybble {
namespace {

constexpr double kNoFigure = std::numeric_limits<double>::quiet_NaN();

// Nothing if there is a NaN.
template <class Number>
std::optional<size_t> place_of_largest(std::span<const Number> values) {
  if (std::ranges::any_of(values, [](Number value) { return std::isnan(value); })) return std::nullopt;
  return std::ranges::max_element(values) - values.begin();
}

double log_of_total(std::span<const float> logits) {
  const float largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return largest + std::log(total);
}

double per(double sum, int64_t count) { return sum / static_cast<double>(count); }

template <class Number>
void add_elements(Difference& sums, const Tensor& own, const Tensor& baseline) {
  const std::vector<Number> ours = to_vector<Number>(own);
  const std::vector<Number> theirs = to_vector<Number>(baseline);
  sums.elements += own.size();
  for (size_t i = 0; i < ours.size(); ++i) {
    const double mine = ours[i];
    const double wanted = theirs[i];
    if (!std::isfinite(wanted)) {
      if (mine != wanted) ++sums.baseline_overflows;
    } else if (!std::isfinite(mine)) {
      ++sums.overflows;
    } else {
      sums.error_square += (mine - wanted) * (mine - wanted);
      sums.baseline_square += wanted * wanted;
      sums.own_square += mine * mine;
      sums.product += mine * wanted;
    }
  }
  const size_t width = own.shape().empty() ? 1 : own.shape().back();
  for (size_t first = 0; first < ours.size() && width > 1; first += width) {
    const std::optional<size_t> wanted = place_of_largest(std::span(theirs).subspan(first, width));
    if (!wanted) continue;
    ++sums.rows;
    if (place_of_largest(std::span(ours).subspan(first, width)) == wanted) ++sums.agreeing_rows;
  }
}

}  // namespace

void Difference::add(const Tensor& own, const Tensor& baseline) {
  if (own.shape() != baseline.shape()) {
    ++mismatched_runs;
    return;
  }
  // Logits are large, and other types may differ by less than a float shows.
  const bool are_floats = own.dtype() == DType::float32 && baseline.dtype() == DType::float32;
  (are_floats ? add_elements<float> : add_elements<double>)(*this, own, baseline);
}

double Difference::error() const {
  if (overflows > 0) return std::numeric_limits<double>::infinity();
  if (elements == 0 || baseline_overflows > 0) return kNoFigure;
  return error_square == 0 ? 0 : std::sqrt(error_square / baseline_square);
}

double Difference::cosine() const {
  if (elements == 0 || overflows > 0 || baseline_overflows > 0) return kNoFigure;
  if (error_square == 0) return 1;
  return product == 0 ? 0 : product / std::sqrt(own_square * baseline_square);
}

double Difference::agreement() const { return per(static_cast<double>(agreeing_rows), rows); }

void Divergence::add(std::span<const float> own, std::span<const float> baseline, int32_t next) {
  const double own_total = log_of_total(own);
  const double baseline_total = log_of_total(baseline);
  for (size_t token = 0; token < own.size(); ++token) {
    const double wanted = baseline[token] - baseline_total;
    const double probability = std::exp(wanted);
    if (probability != 0) kl += probability * (wanted - (own[token] - own_total));
  }
  ++positions;
  if (const auto likeliest = place_of_largest(own); likeliest && likeliest == place_of_largest(baseline))
    ++agreeing_positions;
  if (next < 0) return;
  ++known_positions;
  surprise += own_total - own[next];
  baseline_surprise += baseline_total - baseline[next];
}

Divergence& Divergence::operator+=(const Divergence& other) {
  kl += other.kl;
  surprise += other.surprise;
  baseline_surprise += other.baseline_surprise;
  positions += other.positions;
  known_positions += other.known_positions;
  agreeing_positions += other.agreeing_positions;
  return *this;
}

double Divergence::mean_kl() const { return per(kl, positions); }
double Divergence::perplexity() const { return std::exp(per(surprise, known_positions)); }
double Divergence::baseline_perplexity() const { return std::exp(per(baseline_surprise, known_positions)); }
double Divergence::agreement() const { return per(static_cast<double>(agreeing_positions), positions); }

}  // namespace nybble
