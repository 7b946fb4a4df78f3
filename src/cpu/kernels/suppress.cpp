// Non-maximum suppression. The candidates lie in a heap, since few of them are usually wanted.
#include <algorithm>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

struct ScoredBox {
  float score;
  int64_t index;

  bool operator<(const ScoredBox& other) const {
    return score < other.score || (score == other.score && index > other.index);
  }
};

bool overlap_exceeds(const float* a, const float* b, float most) {
  const float height = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float width = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  const bool overlap = height > 0 && width > 0;
  if (!overlap) return most < 0;
  const float shared = height * width;
  return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared) > most;
}

void keep_best(std::span<ScoredBox> candidates, const float* boxes, float most_overlap, std::span<int64_t> kept) {
  std::make_heap(candidates.begin(), candidates.end());
  size_t count = 0;
  for (auto end = candidates.end(); end != candidates.begin() && count < kept.size(); --end) {
    const int64_t best = candidates.front().index;
    std::pop_heap(candidates.begin(), end);
    const auto hides_it = [&](int64_t other) {
      return overlap_exceeds(boxes + 4 * best, boxes + 4 * other, most_overlap);
    };
    if (std::ranges::none_of(kept.first(count), hides_it)) kept[count++] = best;
  }
  std::ranges::fill(kept.subspan(count), -1);
}

}  // namespace

LaunchPtr bind_suppress(const Problem& problem, const Target& /*target*/) {
  const Shape& shape = problem.inputs[Suppress::kScores].shape;
  const int64_t classes = shape[1];
  const int64_t boxes = shape[2];
  const int64_t limit = problem.outputs[0].shape[2];
  const Ranges rows(shape[0] * classes, 4 * boxes, problem.threads);
  Scratch scratch(problem.threads);
  const auto heap = scratch.add_private<ScoredBox>(boxes);
  const auto run = [=](const Arguments& arguments) {
    const float least = *arguments.input<float>(Suppress::kLeastScore);
    rows.run([&](int64_t first, int64_t count, int slot) {
      ScoredBox* const candidates = scratch.get(arguments, heap, slot);
      for (int64_t row = first; row < first + count; ++row) {
        const float* const scores = arguments.input<float>(Suppress::kScores) + row * boxes;
        size_t found = 0;
        for (int64_t box = 0; box < boxes; ++box) {
          candidates[found] = {scores[box], box};
          found += static_cast<size_t>(scores[box] > least);
        }
        keep_best({candidates, found}, arguments.input<float>(Suppress::kBoxes) + row / classes * boxes * 4,
                  *arguments.input<float>(Suppress::kMostOverlap),
                  std::span(arguments.output<int64_t>() + row * limit, limit));
      }
    });
  };
  return make_launch(run, scratch.bytes());
}

}  // namespace nybble::cpu
