#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/operations.h"

namespace nybble::reference {

void run(const Route& op, const Call& call) {
  const Input& ranks = call.inputs[Route::kRanks];
  const int64_t experts = ranks.shape[1];
  for (int64_t row = 0; row < ranks.shape[0]; ++row) {
    Shape order(experts);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](int64_t expert) { return std::fmax(ranks.real(row * experts + expert), -kInfinity); });
    for (int64_t i = 0; i < op.chosen; ++i) {
      call.outputs[Route::kChoices].set_integer(row * op.chosen + i, order[i]);
      call.outputs[Route::kChosenScores].copy(row * op.chosen + i, call.inputs[Route::kScores],
                                              row * experts + order[i]);
    }
  }
}

void run(const Experts& op, const Call& call) {
  const Input& x = call.inputs[Experts::kX];
  const Input& choices = call.inputs[Experts::kChoices];
  const Input* bias = call.optional(Experts::kBias);
  const Output& y = call.outputs[0];
  const int64_t channels = x.shape[2];
  for_each_position(y.shape, [&](int64_t index, const Shape& place) {
    const int64_t expert = checked_row(choices.integer(place[0] * y.shape[1] + place[1]), op.experts);
    const int64_t output = expert * y.shape[2] + place[2];
    const int64_t first = (place[0] * x.shape[1] + place[1] % x.shape[1]) * channels;
    double sum = bias != nullptr ? bias->real(output) : 0;
    for (int64_t k = 0; k < channels; ++k)
      sum += x.real(first + k) * call.inputs[Experts::kWeights].real(output * channels + k);
    y.set_real(index, sum);
  });
}

}  // namespace nybble::reference
