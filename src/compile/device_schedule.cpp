#include "compile/device_schedule.h"

#include <algorithm>

namespace nybble {
namespace {

// Follows where each buffer's present value is, and moves it only when the other side asks for it.
class Scheduler {
 public:
  Scheduler(const Plan& plan, size_t segment) : plan_(plan), segment_(segment) {}

  void add(const BoundStep& bound, size_t index) {
    const bool is_on_device = bound.is_on_device();
    std::vector<Stage>& stages = schedule_.stages;
    if (is_on_device && (stages.empty() || stages.back().end_step != index)) stages.push_back({index});
    if (is_on_device) stages.back().end_step = index + 1;
    for_each_value(bound.step->reads, bound.problem.inputs, [&](BufferId buffer, int64_t bytes) {
      is_on_device ? read_on_device(buffer, bytes) : read_on_host(buffer);
    });
    for_each_value(bound.step->writes, bound.problem.outputs, [&](BufferId buffer, int64_t bytes) {
      Whereabouts& value = values_[buffer];
      value = {!is_on_device, is_on_device, value.has_been_on_host || !is_on_device};
      if (is_on_device) keep_on_device(buffer, bytes, index);
    });
  }

  // For a step whose work is done by the launch of the last that was added.
  void keep_operands(const BoundStep& joined) {
    const auto keep = [&](BufferId buffer, int64_t bytes) {
      keep_on_device(buffer, bytes, schedule_.stages.back().end_step - 1);
    };
    for_each_value(joined.step->reads, joined.problem.inputs, keep);
    for_each_value(joined.step->writes, joined.problem.outputs, keep);
  }

  DeviceSchedule finish(std::span<BoundStep> steps, const ArenaRules& rules) {
    for (const auto& [buffer, value] : values_) {
      if (outlives_steps(plan_, segment_, buffer)) read_on_host(buffer);
      if (!value.has_been_on_host) schedule_.device_only.insert(buffer);
    }
    std::vector<Lifetime> blocks;  // Each step's scratch, then the buffers.
    blocks.reserve(steps.size() + lifetimes_.size());
    for (int32_t index = 0; index < std::ssize(steps); ++index)
      blocks.push_back({steps[index].is_on_device() ? steps[index].kernel.launch->scratch_bytes() : 0, index, index});
    for (const auto& [buffer, lifetime] : lifetimes_) blocks.push_back(lifetime);
    schedule_.arena_bytes = plan_memory(blocks, rules);
    auto block = blocks.begin();
    for (BoundStep& step : steps) step.scratch_offset = block++->offset;
    for (const auto& [buffer, lifetime] : lifetimes_) schedule_.places[buffer] = {block++->offset, lifetime.bytes};
    return std::move(schedule_);
  }

 private:
  // One that no step has written comes from the caller or from an earlier segment.
  struct Whereabouts {
    bool is_on_host = true;
    bool is_on_device = false;
    bool has_been_on_host = false;
  };

  template <class Visit>
  void for_each_value(std::span<const Use> uses, std::span<const Operand> operands, const Visit& visit) const {
    for (size_t i = 0; i < uses.size(); ++i) {
      if (uses[i].buffer != kAbsent && plan_.buffers[uses[i].buffer].space != Space::weights && operands[i].size > 0)
        visit(uses[i].buffer, operands[i].size * operands[i].element_bytes());
    }
  }

  void keep_on_device(BufferId buffer, int64_t bytes, size_t step) {
    const auto time = static_cast<int32_t>(step);
    Lifetime& lifetime = lifetimes_.try_emplace(buffer, Lifetime{bytes, time, time}).first->second;
    lifetime.last_step = std::max(lifetime.last_step, time);
  }

  void read_on_device(BufferId buffer, int64_t bytes) {
    Stage& stage = schedule_.stages.back();
    if (Whereabouts& value = values_[buffer]; !value.is_on_device) {
      value = {true, true, true};
      stage.uploads.push_back(buffer);
      keep_on_device(buffer, bytes, stage.first_step);
    }
    keep_on_device(buffer, bytes, stage.end_step - 1);
  }

  void read_on_host(BufferId buffer) {
    Whereabouts& value = values_[buffer];
    if (!value.is_on_host) {
      schedule_.stages.back().downloads.push_back(buffer);
      keep_on_device(buffer, 0, schedule_.stages.back().end_step - 1);
    }
    value.is_on_host = value.has_been_on_host = true;
  }

  const Plan& plan_;
  size_t segment_;
  DeviceSchedule schedule_;
  std::map<BufferId, Whereabouts> values_;
  std::map<BufferId, Lifetime> lifetimes_;
};

}  // namespace

bool outlives_steps(const Plan& plan, size_t segment, BufferId buffer) {
  const std::optional<Step>& ending = plan.segments[segment].ending;
  return plan.buffers[buffer].space == Space::output ||
         plan.buffers[buffer].last_segment > static_cast<int32_t>(segment) ||
         (ending && std::ranges::count(ending->reads, buffer, &Use::buffer) > 0);
}

DeviceSchedule schedule_device(const Plan& plan, size_t segment, std::span<BoundStep> steps, const ArenaRules& rules) {
  if (std::ranges::none_of(steps, &BoundStep::is_on_device)) return {};
  Scheduler scheduler(plan, segment);
  for (size_t index = 0; index < steps.size(); ++index) {
    scheduler.add(steps[index], index);
    for (size_t joined = index - steps[index].joined_steps; joined < index; ++joined)
      scheduler.keep_operands(steps[joined]);
  }
  return scheduler.finish(steps, rules);
}

}  // namespace nybble
