#include "compile/bind.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "compile/memory_planner.h"

namespace nybble {
namespace {

void check_requirements(const Segment& segment, DimEvaluator& evaluate) {
  for (const Requirement& requirement : segment.requirements) {
    if (evaluate(requirement.condition) != 0) continue;
    fail("node '{}': {} Give the model inputs of the sizes that it was made for.", printable(requirement.node),
         requirement.explain(&evaluate));
  }
}

// When each of the segment's own arena buffers is alive, from the uses that its steps declare.
std::map<BufferId, Lifetime> buffer_lifetimes(const Plan& plan, int32_t index, DimEvaluator& evaluate) {
  const Segment& segment = plan.segments[index];
  const auto end = static_cast<int32_t>(segment.steps.size());
  std::map<BufferId, Lifetime> lifetimes;
  const auto note_uses = [&](const std::vector<Use>& uses, int32_t time) {
    for (const Use& use : uses) {
      if (use.buffer == kAbsent) continue;
      const Buffer& buffer = plan.buffers[use.buffer];
      if (buffer.space != Space::arena || buffer.index != index) continue;
      Lifetime& lifetime = lifetimes.try_emplace(use.buffer, Lifetime{evaluate(buffer.bytes), time}).first->second;
      lifetime.last_step = buffer.last_segment > index ? end : time;
    }
  };
  for (int32_t time = 0; time < end; ++time) {
    note_uses(segment.steps[time].writes, time);
    note_uses(segment.steps[time].reads, time);
  }
  if (segment.ending) note_uses(segment.ending->reads, end);
  return lifetimes;
}

}  // namespace

const Backend& backend_named(std::string_view name, Backends backends) {
  const auto found = std::ranges::find(backends, name, &Backend::name);
  NYBBLE_ASSERT(found != backends.end());
  return **found;
}

BoundSegment bind_segment(const Plan& plan, size_t segment, std::span<const int64_t> symbols, Backends backends,
                          int threads, std::optional<Reconsider> reconsider) {
  DimEvaluator evaluate(symbols);
  check_requirements(plan.segments[segment], evaluate);

  BoundSegment bound;
  const std::vector<Step>& steps = plan.segments[segment].steps;
  for (const Step& step : steps) {
    Problem problem = make_problem(step, evaluate, threads);
    if (problem.writes_nothing()) continue;
    BoundKernel kernel = backend_named(step.backend, backends).bind(step.method, problem);
    bound.steps.push_back({&step, std::move(problem), std::move(kernel)});
  }
  if (reconsider) (*reconsider)(bound.steps);

  std::vector<Lifetime> blocks;  // Each bound step's scratch, then the buffers.
  for (const BoundStep& step : bound.steps) {
    const auto time = static_cast<int32_t>(step.step - steps.data());
    blocks.push_back({step.kernel.launch->scratch_bytes(), time, time});
  }
  for (const auto& [buffer, lifetime] : buffer_lifetimes(plan, static_cast<int32_t>(segment), evaluate)) {
    bound.placements.push_back({buffer});
    blocks.push_back(lifetime);
  }

  bound.arena_bytes = plan_memory(blocks);
  auto block = blocks.begin();
  for (BoundStep& step : bound.steps) step.scratch_offset = block++->offset;
  for (Placement& placement : bound.placements) placement.offset = block++->offset;

  const bool is_last = segment + 1 == plan.segments.size();
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.space == Space::input || (buffer.space == Space::output && is_last))
      bound.port_bytes += evaluate(buffer.bytes);
  }
  if (is_last) {
    for (const PlanPort& output : plan.outputs) bound.output_shapes.push_back(evaluate(output.use.type.shape));
  }
  return bound;
}

}  // namespace nybble
