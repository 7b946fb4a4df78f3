#include "runtime/device/step_joiner.h"

#include <algorithm>
#include <map>

#include "compile/device_schedule.h"
#include "gpu/recipes/joined.h"
#include "gpu/recipes/product.h"

namespace nybble::runtime {
namespace {

bool is_joinable(const BoundStep& bound) { return bound.is_on_device() && !bound.is_makeshift; }

bool is_linear_layer(const BoundStep& bound) {
  return is_joinable(bound) && bound.step->method == "conv" && gpu::is_linear(bound.problem) &&
         bound.problem.inputs[Conv::kX].size > 0;
}

bool is_scaled_rms_norm(const BoundStep& bound) {
  const auto* const norm = std::get_if<Norm>(&bound.problem.op);
  const Problem& problem = bound.problem;
  return norm != nullptr && norm->rms && is_joinable(bound) && problem.inputs[Norm::kX].dtype == DType::float32 &&
         problem.has_input(Norm::kScale) && !problem.has_input(Norm::kBias) &&
         std::ranges::count(problem.outputs, true, &Operand::present) == 1;
}

BufferId x_of(const BoundStep& bound) { return bound.step->reads[0].buffer; }
BufferId y_of(const BoundStep& bound) { return bound.step->writes[0].buffer; }

int64_t reads_of(std::span<const BoundStep> steps, BufferId buffer) {
  int64_t count = 0;
  for (const BoundStep& bound : steps) count += std::ranges::count(bound.step->reads, buffer, &Use::buffer);
  return count;
}

class StepJoiner {
 public:
  StepJoiner(const gpu::GpuBackend& backend, const Plan& plan, size_t segment, std::span<BoundStep> steps)
      : backend_(backend), plan_(plan), segment_(segment), steps_(steps) {
    for (const BoundStep& bound : steps) {
      for (const Use& use : bound.step->reads) last_readers_[use.buffer] = &bound;
    }
  }

  void run() {
    for (size_t first = 0; first < steps_.size();) {
      const std::span<BoundStep> layers = layers_from(first);
      if (!layers.empty()) {
        const std::span<BoundStep> with_norm =
            steps_.subspan(first == 0 ? 0 : first - 1, first == 0 ? 0 : layers.size() + 1);
        const bool is_done = starts_with_own_norm(with_norm) && join(with_norm, layers);
        if (!is_done && layers.size() > 1) join(layers, layers);
      }
      first += std::max<size_t>(layers.size(), 1);
    }
  }

 private:
  bool dies_in(BufferId buffer, std::span<const BoundStep> steps) const {
    return last_readers_.at(buffer) <= &steps.back() && !outlives_steps(plan_, segment_, buffer);
  }

  bool is_gated(std::span<const BoundStep> layers) const {
    if (layers.size() != 2 || !layers[1].step->has_input(Conv::kGate)) return false;
    const Use& gate = layers[0].step->writes[0];
    return layers[1].step->reads[Conv::kGate].buffer == gate.buffer && reads_of(layers, gate.buffer) == 1 &&
           dies_in(gate.buffer, layers) &&
           layers[0].problem.outputs[0].shape.back() == layers[1].problem.outputs[0].shape.back();
  }

  // No layer touches what another writes, so they may run at the same time.
  bool are_independent(std::span<const BoundStep> layers) const {
    return std::ranges::all_of(layers, [&](const BoundStep& layer) {
      const bool is_gate = &layer == layers.data() && is_gated(layers);
      return is_gate || reads_of(layers, y_of(layer)) == reads_of({&layer, 1}, y_of(layer));
    });
  }

  // As many as read the same rows as the first.
  std::span<BoundStep> layers_from(size_t first) const {
    size_t count = 0;
    for (; count < gpu::kMostJoinedLayers && first + count < steps_.size(); ++count) {
      const BoundStep& next = steps_[first + count];
      if (!is_linear_layer(next) || x_of(next) != x_of(steps_[first]) ||
          next.problem.inputs[Conv::kX].shape != steps_[first].problem.inputs[Conv::kX].shape ||
          !are_independent(steps_.subspan(first, count + 1)))
        break;
    }
    return steps_.subspan(first, count);
  }

  // Its result goes only into the layers, and they leave its inputs as they are.
  bool starts_with_own_norm(std::span<const BoundStep> steps) const {
    if (steps.empty() || !is_scaled_rms_norm(steps.front())) return false;
    const BoundStep& norm = steps.front();
    const std::span layers = steps.subspan(1);
    const auto overwrites_input = [&](const BoundStep& layer) { return reads_of({&norm, 1}, y_of(layer)) > 0; };
    return x_of(layers[0]) == y_of(norm) && reads_of(layers, y_of(norm)) == std::ssize(layers) &&
           dies_in(y_of(norm), layers) &&
           norm.problem.inputs[Norm::kX].shape.back() == layers[0].problem.inputs[Conv::kX].shape.back() &&
           std::ranges::none_of(layers, overwrites_input);
  }

  // Null if the device cannot run it.
  std::unique_ptr<const gpu::DeviceLaunch> launch_for(gpu::Recipe recipe) const try {
    if (!gpu::is_within_limits(recipe, backend_.target().device)) return nullptr;
    auto launch =
        std::make_unique<const gpu::DeviceLaunch>(std::move(recipe), backend_.library(), backend_.target(), false);
    return launch->fits(backend_.target().device) ? std::move(launch) : nullptr;
  } catch (const DeviceError&) {
    return nullptr;
  }

  // `steps` are the layers, perhaps after their norm.
  bool join(std::span<BoundStep> steps, std::span<const BoundStep> layers) const {
    gpu::Join join = {.norm = steps.size() > layers.size() ? &steps.front().problem : nullptr,
                      .is_gated = is_gated(layers)};
    std::vector<const gpu::Recipe*> recipes;
    for (const BoundStep& layer : layers) {
      join.layers.push_back(&layer.problem);
      recipes.push_back(&layer.kernel.launch->on_device()->recipe());
    }
    const std::optional<gpu::JoinedRecipe> as_one = gpu::join_few_rows(join, backend_.target());
    const std::optional<gpu::Recipe> recipe =
        as_one ? as_one->recipe : gpu::join_conversions(join, recipes, backend_.target());
    std::unique_ptr<const gpu::DeviceLaunch> launch = recipe ? launch_for(*recipe) : nullptr;
    if (!launch) return false;

    for (BoundStep& bound : steps) {
      bound.kernel.launch = launch_for({});
      if (!as_one && &bound >= layers.data()) continue;
      bound.kernel.name = as_one ? as_one->name : "norm.joined";
      bound.tuned.reset();
    }
    steps.back().kernel.launch = std::move(launch);
    steps.back().joined_steps = steps.size() - 1;
    return true;
  }

  const gpu::GpuBackend& backend_;
  const Plan& plan_;
  size_t segment_;
  std::span<BoundStep> steps_;
  std::map<BufferId, const BoundStep*> last_readers_;
};

}  // namespace

void join_steps(const gpu::GpuBackend& backend, const Plan& plan, size_t segment, std::span<BoundStep> steps) {
  StepJoiner(backend, plan, segment, steps).run();
}

}  // namespace nybble::runtime
