#include "runtime/device/device_binder.h"

#include <algorithm>

#include "base/error.h"
#include "compile/fewest_transfers.h"
#include "compile/trial.h"
#include "runtime/device/half_storage.h"
#include "runtime/device/pieces.h"
#include "runtime/device/piecewise_launch.h"

namespace nybble::runtime {
namespace {

bool uses_kv_cache(const Step& step) {
  const auto* attention = std::get_if<Attention>(&step.op);
  return attention != nullptr && attention->has_cache();
}

// Those that take no longer on the host than moving their operands would.
bool is_light(const Op& op) {
  return !takes_weights(op) && !std::holds_alternative<MatMul>(op) && !std::holds_alternative<Attention>(op) &&
         !std::holds_alternative<Pool>(op);
}

class DeviceBinder {
 public:
  DeviceBinder(DeviceModel& model, const Program& program, const Plan& plan, size_t segment, std::span<BoundStep> steps)
      : model_(model), program_(program), plan_(plan), segment_(segment), steps_(steps), placings_(steps.size()) {}

  void run() {
    // One step may read two tensors and write a third.
    for (const BoundStep& bound : steps_)
      spare_bytes_ =
          std::max(spare_bytes_, 3 * std::min(largest_operand_bytes(bound.problem), model_.largest_operand()));
    for (size_t i = 0; i < steps_.size(); ++i) place(i);
    // Each failure moves a step, which may change its neighbours' places and types.
    std::vector<bool> is_on_device;
    do {
      is_on_device = sides();
      if (model_.options().precision == Precision::low) store_as_halves(plan_, segment_, steps_, is_on_device);
    } while (!bind_on_device(is_on_device));
    // The user hears first of the steps that had to move, and then of those that followed them.
    for (const bool has_followed : {false, true}) {
      for (size_t i = 0; i < steps_.size(); ++i) {
        if (!is_on_device[i] && (placings_[i].kind == Placing::Kind::device) == has_followed)
          bind_on_host(steps_[i], placings_[i]);
      }
    }
  }

 private:
  struct Placing {
    enum class Kind : uint8_t { device, pieces, refused, planned_for_host };
    Kind kind = Kind::device;
    std::string cause;  // Of a refusal.
  };

  const Tensor* packed_weights(const Step& step) const {
    return step.weights ? constant_of(program_, plan_, step.reads[kWeightsInput]) : nullptr;
  }

  void refuse(size_t index, std::string cause) {
    const Step& step = *steps_[index].step;
    if (uses_kv_cache(step) && model_.keeps_kv())
      fail("node '{}': {}. Use a smaller --chunk, or --backend cpu.", printable(step.name), cause);
    if (model_.options().no_fallback) {
      fail("node '{}': {}. Leave out --no-fallback to run it on the {} backend.", printable(step.name), cause,
           model_.stand_ins().backend_for(step).name());
    }
    placings_[index] = {Placing::Kind::refused, std::move(cause)};
  }

  void admit_constants(const Step& step, bool only_packed) {
    for (size_t i = 0; i < step.reads.size(); ++i) {
      const Tensor* constant = constant_of(program_, plan_, step.reads[i]);
      if (constant == nullptr || (only_packed && (i != kWeightsInput || !step.weights))) continue;
      if (const std::optional<std::string> cause = model_.admit(*constant, spare_bytes_)) throw DeviceError(*cause);
    }
  }

  void place(size_t index) {
    BoundStep& bound = steps_[index];
    if (bound.backend != &model_.backend()) {
      placings_[index].kind = Placing::Kind::planned_for_host;
      return;
    }
    if (uses_kv_cache(*bound.step)) {
      bound.problem.cache_dtype = model_.cache_layout().of_layer(std::get<Attention>(bound.step->op).cache_layer).dtype;
      if (!model_.keeps_kv()) return refuse(index, model_.kv_refusal());
      if (largest_operand_bytes(bound.problem) <= model_.arena_rules().buffer_bytes) return;
    }
    try {
      const bool is_too_large = largest_operand_bytes(bound.problem) > model_.largest_operand();
      admit_constants(*bound.step, is_too_large);
      if (!is_too_large) return;
      bound.kernel = bind_in_pieces(model_, bound, packed_weights(*bound.step));
      bound.is_makeshift = true;
      placings_[index].kind = Placing::Kind::pieces;
    } catch (const DeviceError& error) {
      refuse(index, error.what());
    }
  }

  std::vector<bool> sides() const {
    std::vector<Side> chosen;
    chosen.reserve(placings_.size());
    for (const Placing& placing : placings_)
      chosen.push_back(placing.kind == Placing::Kind::device ? Side::device : Side::host);
    if (!model_.options().no_fallback && std::ranges::count(chosen, Side::host) > 0) {
      for (size_t i = 0; i < steps_.size(); ++i) {
        const Step& step = *steps_[i].step;
        if (chosen[i] == Side::device && is_light(step.op) && model_.stand_ins().backend_for(step).name() == "cpu")
          chosen[i] = Side::either;
      }
      choose_sides(plan_, segment_, steps_, chosen);
    }
    std::vector<bool> is_on_device(chosen.size());
    for (size_t i = 0; i < chosen.size(); ++i) is_on_device[i] = chosen[i] == Side::device;
    return is_on_device;
  }

  bool bind_on_device(const std::vector<bool>& is_on_device) {
    bool is_whole = true;
    for (size_t i = 0; i < steps_.size(); ++i) {
      try {
        if (is_on_device[i]) steps_[i].kernel = model_.backend().bind(steps_[i].step->method, steps_[i].problem);
      } catch (const DeviceError& error) {
        refuse(i, error.what());
        is_whole = false;
      }
    }
    return is_whole;
  }

  void bind_on_host(BoundStep& bound, const Placing& placing) {
    if (placing.kind == Placing::Kind::pieces) return;
    if (placing.kind == Placing::Kind::planned_for_host) {
      bound.kernel = bound.backend->bind(bound.step->method, bound.problem);
      return;
    }
    model_.stand_ins().bind(bound, packed_weights(*bound.step));
    model_.notify(bound, placing.cause.empty() ? "that saves a transfer" : placing.cause);
  }

  DeviceModel& model_;
  const Program& program_;
  const Plan& plan_;
  size_t segment_;
  std::span<BoundStep> steps_;
  std::vector<Placing> placings_;
  int64_t spare_bytes_ = 0;
};

}  // namespace

BoundSegment bind_with_device(DeviceModel& model, const Program& program, const Plan& plan, size_t segment,
                              std::span<const int64_t> symbols, Backends backends, int threads,
                              std::optional<Reconsider> reconsider) {
  std::vector<BoundStep> steps = pose_steps(plan, segment, symbols, backends, threads);
  DeviceBinder(model, program, plan, segment, steps).run();
  if (reconsider) (*reconsider)(steps);
  return lay_out(plan, segment, symbols, std::move(steps), model.arena_rules());
}

void place_kv_caches(DeviceModel& model, const Program& program) {
  const CacheLayout& layout = model.cache_layout();
  const auto is_too_large = [&](const KvLayout& kind) {
    return kind.layer_page_bytes() > model.device().info().largest_buffer;
  };
  if (std::ranges::any_of(layout.kinds, is_too_large) || layout.page_bytes() > model.device().info().memory_bytes / 2)
    return model.refuse_kv("the device is too small for the KV cache");
  const std::vector<int64_t> one_row(program.symbol_count, 1);
  DimEvaluator evaluate(one_row);
  try {
    for (const Step& step : program.plan.segments.front().steps) {
      if (!uses_kv_cache(step)) continue;
      const auto [kind, index] = layout.layers[std::get<Attention>(step.op).cache_layer];
      if (index > 0) continue;
      Problem problem = make_problem(step, evaluate, 1);
      problem.cache_dtype = layout.kinds[kind].dtype;
      model.backend().bind(step.method, problem);
    }
  } catch (const DeviceError& error) {
    model.refuse_kv(error.what());
  }
}

}  // namespace nybble::runtime
