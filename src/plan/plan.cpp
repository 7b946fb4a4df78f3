#include "plan/plan.h"

#include <algorithm>

#include "base/error.h"

namespace nybble {
namespace {

void visit_steps(const Plan& plan, FunctionRef<void(const Plan&, const Step&)> visit) {
  for (const Segment& segment : plan.segments) {
    for (const Step& step : segment.steps) {
      for (const Step& part : step.parts()) visit(plan, part);
    }
    for (const Plan& branch : segment.branches) visit_steps(branch, visit);
  }
}

}  // namespace

const Plan& Program::companion(std::string_view name) const {
  const auto found = std::ranges::find(companions, name, &NamedPlan::name);
  if (found == companions.end()) fail("it has no graph '{}'. Use a model that has one.", name);
  return found->plan;
}

void for_each_step(const Program& program, FunctionRef<void(const Plan&, const Step&)> visit) {
  visit_steps(program.plan, visit);
  for (const NamedPlan& companion : program.companions) visit_steps(companion.plan, visit);
}

bool is_quantized(const Program& program) {
  bool has_codes = false;
  for_each_step(program, [&](const Plan&, const Step& step) { has_codes |= step.weights && step.weights->is_coded(); });
  return has_codes;
}

const Tensor* constant_of(const Program& program, const Plan& plan, const Use& use) {
  if (use.buffer == kAbsent || plan.buffers[use.buffer].space != Space::weights) return nullptr;
  return &program.weights[plan.buffers[use.buffer].index];
}

}  // namespace nybble
