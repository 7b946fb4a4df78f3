#include "tasks/model_use.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "runtime/input_shapes.h"

namespace nybble::tasks {
namespace {

// As a dynamically quantised export does, which takes one scale from the least and the largest value of a whole batch.
bool reduces_over_batch(const Plan& plan) {
  const auto is_such_a_step = [](const Step& step) {
    const auto* reduce = std::get_if<Reduce>(&step.op);
    if (reduce == nullptr || !is_float(step.reads.front().type.dtype)) return false;
    return product(std::span(step.reads.front().type.shape).first(reduce->first_axis)) == 1;
  };
  return std::ranges::any_of(plan.segments, [&](const Segment& segment) {
    return std::ranges::any_of(segment.steps, is_such_a_step) ||
           std::ranges::any_of(segment.branches, reduces_over_batch);
  });
}

}  // namespace

TaskGraph::TaskGraph(std::shared_ptr<const runtime::Model> model, std::optional<runtime::ModelGraph> other)
    : model_(std::move(model)),
      other_(other),
      mixes_rows_(reduces_over_batch(other_ ? *other_->plan : model_->program().plan)) {
  for (const PlanPort& port : ports().inputs) inputs_.push_back(runtime::describe(port));
  for (const PlanPort& port : ports().outputs) outputs_.push_back(runtime::describe(port));
}

std::optional<size_t> TaskGraph::find_output(std::initializer_list<std::string_view> names, size_t least_rank,
                                             size_t most_rank) const {
  for (const std::string_view wanted : names) {
    const auto found = std::ranges::find(outputs_, wanted, &TensorInfo::name);
    if (found != outputs_.end() && found->shape.size() >= least_rank && found->shape.size() <= most_rank &&
        found->shape[found->shape.size() == 4 ? 1 : found->shape.size() - 1] > 0)
      return found - outputs_.begin();
  }
  return std::nullopt;
}

std::string TaskGraph::list_outputs() const { return runtime::list_ports(ports().outputs); }

// Only the main graph has a forecast, so under a limit another takes one item at a time.
bool TaskGraph::fits_memory_limit(const Shape& shape) const {
  const int64_t limit = model_->options().memory_limit;
  if (limit == 0 || other_) return limit == 0;
  runtime::ShapesByName shapes;
  for (const TensorInfo& input : inputs_) shapes[input.name] = shape;
  return model_->forecast(shapes).needed_bytes <= limit;
}

void require_finite(std::span<const float> values, std::string_view model_name) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    fail("{}: its output is NaN or infinite. Its weights may be damaged: download them again.", model_name);
}

}  // namespace nybble::tasks
