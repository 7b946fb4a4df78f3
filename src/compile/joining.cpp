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
  return stays_in_segment && counts.at(handed.buffer) == 2;
}

bool join(const Plan& plan, size_t segment, const UseCounts& counts, std::span<BoundStep> steps) {
  BoundStep& first = steps.front();
  std::vector<PosedStep> posed;
  for (const BoundStep& bound : steps) posed.push_back({bound.step->method, &bound.problem});
  for (size_t index = 1; index < steps.size(); ++index) {
    const Step& earlier = *steps[index - 1].step;
    if (steps[index].backend != first.backend ||
        !hands_over_privately(plan, segment, counts, earlier, *steps[index].step))
      return false;
    // The last starts to write while the others still read.
    if (std::ranges::count(earlier.reads, steps.back().step->writes.at(0).buffer, &Use::buffer) != 0) return false;
  }
  std::optional<BoundKernel> kernel = first.backend->bind_joined(posed);
  if (!kernel) return false;
  first.kernel = *std::move(kernel);
  first.is_makeshift = true;
  for (BoundStep& next : steps.subspan(1))
    first.joined.push_back({std::exchange(next.step, nullptr), std::move(next.problem)});
  return true;
}

}  // namespace

void join_steps(const Plan& plan, size_t segment, std::vector<BoundStep>& steps) {
  const UseCounts counts = count_uses(plan.segments[segment]);
  for (size_t index = 0; index < steps.size();) {
    size_t count = std::min(kMostJoinedSteps, steps.size() - index);
    while (count > 1 && !join(plan, segment, counts, std::span(steps).subspan(index, count))) --count;
    index += count;
  }
  std::erase_if(steps, [](const BoundStep& bound) { return bound.step == nullptr; });
}

}  // namespace nybble
