#include <algorithm>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

// By insertion: few experts are chosen, so most fail the first comparison.
void choose_best(std::span<const float> ranks, std::span<int32_t> best) {
  const auto rank_of = [&](int32_t expert) { return ranks[expert] > -kInfinity ? ranks[expert] : -kInfinity; };
  for (int32_t expert = 0; expert < std::ssize(ranks); ++expert) {
    const float rank = rank_of(expert);
    int64_t place = std::min<int64_t>(expert, std::ssize(best));
    for (; place > 0 && rank > rank_of(best[place - 1]); --place) {
      if (place < std::ssize(best)) best[place] = best[place - 1];
    }
    if (place < std::ssize(best)) best[place] = expert;
  }
}

}  // namespace

LaunchPtr bind_route(const Problem& problem, const Target& /*target*/) {
  const int64_t experts = problem.inputs[Route::kRanks].shape[1];
  const int64_t chosen = std::get<Route>(problem.op).chosen;
  const Ranges rows(problem.inputs[Route::kRanks].shape[0], 8 * experts, problem.threads);
  return make_launch([=](const Arguments& arguments) {
    rows.run([&](int64_t first, int64_t count, int) {
      for (int64_t row = first; row < first + count; ++row) {
        const std::span choices(arguments.output<int32_t>(Route::kChoices) + row * chosen, chosen);
        choose_best(std::span(arguments.input<float>(Route::kRanks) + row * experts, experts), choices);
        std::ranges::transform(
            choices, arguments.output<float>(Route::kChosenScores) + row * chosen,
            [&](int32_t expert) { return arguments.input<float>(Route::kScores)[row * experts + expert]; });
      }
    });
  });
}

}  // namespace nybble::cpu
