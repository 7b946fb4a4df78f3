#include "compile/joining.h"

#include <algorithm>
#include <unordered_map>

namespace nybble {
namespace {

using UseCounts = std::unordered_map<BufferId, int>;

UseCounts count_uses(const Segment& segment) {
  UseCounts counts;
  const auto count = [&](const Step& step) {
    for (const Use& use : step.reads) ++counts[use.buffer];
    for (const Use& use : step.writes) ++counts[use.buffer];
  };
  std::ranges::for_each(segment.steps, count);
  if (segment.ending) count(*segment.ending);
  return counts;
}

bool hands_over_privately(const Plan& plan, size_t segment, const UseCounts& counts, const Step& first,
                          const Step& second) {
  if (first.writes.size() != 1 || second.writes.size() != 1 || !second.has_input(0)) return false;
  const Use& handed = first.writes[0];
  if (handed.buffer != second.reads[0].buffer || handed.type != second.reads[0].type) return false;
  const Buffer& buffer = plan.buffers[handed.buffer];
  const bool stays_in_segment = buffer.space == Space::arena && buffer.last_segment <= static_cast<int32_t>(segment);
  // The second starts to write while the first still reads.
  const bool overwrites = std::ranges::count(first.reads, second.writes[0].buffer, &Use::buffer) != 0;
  return stays_in_segment && counts.at(handed.buffer) == 2 && !overwrites;
}

}  // namespace

void join_steps(const Plan& plan, size_t segment, std::vector<BoundStep>& steps) {
  const UseCounts counts = count_uses(plan.segments[segment]);
  for (size_t index = 0; index + 1 < steps.size(); ++index) {
    BoundStep& first = steps[index];
    BoundStep& second = steps[index + 1];
    if (first.backend != second.backend || !hands_over_privately(plan, segment, counts, *first.step, *second.step))
      continue;
    std::optional<BoundKernel> kernel =
        first.backend->bind_joined(first.step->method, first.problem, second.step->method, second.problem);
    if (!kernel) continue;
    first.kernel = *std::move(kernel);
    first.is_makeshift = true;
    first.joined = {std::exchange(second.step, nullptr), std::move(second.problem)};
    ++index;
  }
  std::erase_if(steps, [](const BoundStep& bound) { return bound.step == nullptr; });
}

}  // namespace nybble
