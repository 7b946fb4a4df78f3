#include "conformance/mixture_cases.h"

#include <cmath>

namespace nybble::conformance {
namespace {

void add_places(Case& test, int64_t rows, int64_t split) {
  std::vector<int32_t> positions(rows);
  std::vector<int32_t> sequences(rows);
  for (int64_t row = 0; row < rows; ++row) {
    positions[row] = static_cast<int32_t>(row < split ? row : row - split);
    sequences[row] = row < split ? 1 : 0;
  }
  test.inputs.insert(test.inputs.end(), {Tensor::from(positions, {rows}), Tensor::from(sequences, {rows})});
}

}  // namespace

Case experts_case(const ExpertSizes& sizes, const std::function<Weights(const WeightShape&, uint32_t)>& matrix,
                  uint32_t seed) {
  std::vector<Weights> matrices(sizes.experts);
  for (Weights& expert : matrices) expert = matrix({.rows = sizes.outputs, .channels = sizes.channels}, ++seed);
  const Shape shape = {sizes.rows, sizes.shares_input ? 1 : sizes.chosen, sizes.channels};
  const Tensor x = random_integers(DType::int32, shape, seed, -1, 1).to(DType::float32);
  const std::span<float> values = x.mutable_values<float>();
  for (size_t odd = 1; odd < values.size(); odd += 2) {
    if (values[odd] == -values[odd - 1]) values[odd] = values[odd - 1];
  }
  return {Experts{sizes.experts},
          {x, std::nullopt,
           seed % 2 == 0 ? std::optional(random_floats({sizes.experts * sizes.outputs}, seed)) : std::nullopt,
           random_integers(DType::int32, {sizes.rows, sizes.chosen}, seed, 0, static_cast<int>(sizes.experts) - 1)},
          Weights::stacked(std::move(matrices))};
}

Case short_conv_case(int64_t rows, int64_t split, int64_t channels, int64_t taps, uint32_t seed) {
  Case test = {CachedConv{},
               {random_floats({rows, channels}, seed), random_floats({taps, channels}, seed + 1),
                seed % 2 == 0 ? std::optional(random_floats({channels}, seed + 2)) : std::nullopt}};
  add_places(test, rows, split);
  return test;
}

Case recurrence_case(const Recurrence& op, int64_t rows, int64_t split, const RecurrentHeads& heads, uint32_t seed) {
  // Keys longer than 1 would make the delta rule diverge.
  const float largest = 1 / std::sqrt(static_cast<float>(heads.key_size));
  const Shape keys = {rows, heads.key_heads, heads.key_size};
  Case test = {
      op,
      {random_floats(keys, seed, -largest, largest), random_floats(keys, seed + 1, -largest, largest),
       random_floats({rows, heads.heads, heads.value_size}, seed + 2),
       random_floats({rows, heads.heads}, seed + 3, 0.5f, 1), random_floats({rows, heads.heads}, seed + 4, 0, 1)}};
  add_places(test, rows, split);
  return test;
}

}  // namespace nybble::conformance
