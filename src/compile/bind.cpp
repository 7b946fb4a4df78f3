#include "compile/bind.h"

#include <algorithm>
#include <map>
#include <ranges>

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
  std::vector<BoundStep> steps = pose_steps(plan, segment, symbols, backends, threads);
  for (BoundStep& bound : steps) bound.kernel = bound.backend->bind(bound.step->method, bound.problem);
  if (reconsider) (*reconsider)(steps);
  return lay_out(plan, segment, symbols, std::move(steps));
}

std::vector<BoundStep> pose_steps(const Plan& plan, size_t segment, std::span<const int64_t> symbols, Backends backends,
                                  int threads) {
  DimEvaluator evaluate(symbols);
  check_requirements(plan.segments[segment], evaluate);
  std::vector<BoundStep> steps;
  for (const Step& step : plan.segments[segment].steps) {
    Problem problem = make_problem(step, evaluate, threads);
    if (!problem.writes_nothing()) steps.push_back({&step, std::move(problem), &backend_named(step.backend, backends)});
  }
  return steps;
}

BoundSegment lay_out(const Plan& plan, size_t segment, std::span<const int64_t> symbols, std::vector<BoundStep> steps,
                     const ArenaRules& device_rules) {
  DimEvaluator evaluate(symbols);
  BoundSegment bound = {std::move(steps)};
  bound.device = schedule_device(plan, segment, bound.steps, device_rules);

  auto host_steps = bound.steps | std::views::filter([](const BoundStep& step) { return !step.is_on_device(); });
  std::vector<Lifetime> blocks;  // Each of those steps' scratch, then the buffers.
  for (const BoundStep& step : host_steps) {
    const auto time = static_cast<int32_t>(step.step - plan.segments[segment].steps.data());
    blocks.push_back({step.kernel.launch->scratch_bytes(), time, time});
  }
  for (const auto& [buffer, lifetime] : buffer_lifetimes(plan, static_cast<int32_t>(segment), evaluate)) {
    if (bound.device.device_only.contains(buffer)) continue;
    bound.placements.push_back({buffer});
    blocks.push_back(lifetime);
  }

  bound.arena_bytes = plan_memory(blocks);
  auto block = blocks.begin();
  for (BoundStep& step : host_steps) step.scratch_offset = block++->offset;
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
