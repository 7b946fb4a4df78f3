#include "tasks/pooling.h"

#include <algorithm>
#include <cmath>

namespace nybble::tasks {
namespace {

constexpr double kLeastNorm = 1e-12;

double dot_product(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

}  // namespace

void pool(Pooling pooling, std::span<const float> states, int64_t width, int64_t skipped, std::vector<float>& pooled) {
  const int64_t tokens = std::ssize(states) / width;
  pooled.resize(pooled.size() + width);
  if (skipped >= tokens) return;
  const std::span<float> result = std::span(pooled).last(width);
  const auto state_of = [&](int64_t token) { return states.subspan(token * width, width); };

  std::ranges::copy(state_of(pooling == Pooling::last_token ? tokens - 1 : skipped), result.begin());
  if (pooling == Pooling::cls || pooling == Pooling::last_token) return;

  std::vector<double> sums(width);
  double total = 0;
  for (int64_t token = skipped; token < tokens; ++token) {
    const double weight = pooling == Pooling::weighted_mean ? static_cast<double>(token + 1) : 1;
    const std::span<const float> state = state_of(token);
    total += weight;
    for (int64_t i = 0; i < width; ++i) {
      sums[i] += weight * state[i];
      result[i] = std::max(result[i], state[i]);
    }
  }
  if (pooling == Pooling::max) return;
  if (pooling == Pooling::mean_sqrt_len) total = std::sqrt(total);
  for (int64_t i = 0; i < width; ++i) result[i] = static_cast<float>(sums[i] / total);
}

void apply(const VectorStage& stage, std::vector<float>& vector) {
  if (const auto* dense = std::get_if<Dense>(&stage)) {
    std::vector<float> outputs = dense->bias;
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      const auto row_times_vector = [&](std::span<const float> matrix) {
        return dot_product(matrix.subspan(i * dense->inputs, dense->inputs), vector);
      };
      const double sum = outputs[i] + row_times_vector(dense->weights);
      const double residual = dense->residual.empty() ? 0 : row_times_vector(dense->residual);
      outputs[i] = static_cast<float>((dense->has_tanh ? std::tanh(sum) : sum) + residual);
    }
    vector = std::move(outputs);
    return;
  }
  const double norm = std::max(std::sqrt(dot_product(vector, vector)), kLeastNorm);
  for (float& value : vector) value = static_cast<float>(value / norm);
}

}  // namespace nybble::tasks
