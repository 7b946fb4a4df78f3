#include "runtime/device/stand_in.h"

#include <cstring>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/memory.h"
#include "base/shape.h"
#include "gpu/unpacking.h"

namespace nybble::runtime {
namespace {

// A host's launch with weights of its own. The plan may have given the output the place of an input, which only the
// device's method allows: the output is then made in scratch.
class StandInLaunch final : public Launch {
 public:
  StandInLaunch(std::unique_ptr<const Launch> inner, std::optional<Tensor> weights, int64_t staged_bytes)
      : inner_(std::move(inner)), weights_(std::move(weights)), staged_bytes_(staged_bytes) {}

  int64_t scratch_bytes() const override { return staging_offset() + staged_bytes_; }

  void run(const Arguments& arguments) const override {
    std::vector<const std::byte*> inputs(arguments.inputs.begin(), arguments.inputs.end());
    std::vector<std::byte*> outputs(arguments.outputs.begin(), arguments.outputs.end());
    if (weights_) inputs[kWeightsInput] = weights_->data();
    if (staged_bytes_ > 0) outputs[0] = arguments.scratch + staging_offset();
    inner_->run({inputs, outputs, arguments.scratch, arguments.caches});
    if (staged_bytes_ > 0) std::memcpy(arguments.outputs[0], outputs[0], staged_bytes_);
  }

 private:
  int64_t staging_offset() const { return round_up(inner_->scratch_bytes(), kAlignment); }

  std::unique_ptr<const Launch> inner_;
  std::optional<Tensor> weights_;
  int64_t staged_bytes_;
};

bool overwrites_what_it_may_not(const Step& step, uint32_t overwritable_inputs) {
  for (size_t i = 0; i < step.reads.size(); ++i) {
    const bool may_overwrite = i < 32 && (overwritable_inputs >> i & 1) != 0;
    if (step.reads[i].buffer == step.writes[0].buffer && !may_overwrite) return true;
  }
  return false;
}

}  // namespace

StandIns::HostPlan StandIns::plan_for(const Step& planned) const {
  Step step = planned;
  if (step.weights) step.weights = gpu::unpacked_format(*step.weights);
  for (const Backend* backend : backends_) {
    if (const std::optional<Choice> choice = backend->choose(step)) {
      step.method = choice->method;
      return {backend, *choice, std::move(step)};
    }
  }
  assertion_failed("the last backend runs everything", __FILE_NAME__, __LINE__);
}

PackedWeights StandIns::repacked(const HostPlan& plan, const BoundStep& bound, const Tensor& packed) {
  const std::scoped_lock lock(mutex_);
  const std::pair key = {packed.data(), plan.choice.layout};
  if (const auto found = weights_.find(key); found != weights_.end()) return found->second;
  const Weights weights = gpu::unpack_weights(packed, bound.step->weights.value(), group_count(bound.step->op));
  release_mapped_pages(packed);
  return weights_[key] = plan.backend->pack(plan.step, weights, bound.problem.threads);
}

void StandIns::bind(BoundStep& bound, const Tensor* packed) {
  const HostPlan plan = plan_for(*bound.step);
  std::optional<Tensor> weights;
  if (packed != nullptr) {
    const PackedWeights own = repacked(plan, bound, *packed);
    bound.problem.weights = own.format;
    weights = own.memory;
  }
  const Operand& output = bound.problem.outputs[0];
  const bool is_staged = overwrites_what_it_may_not(*bound.step, plan.choice.overwritable_inputs);
  BoundKernel kernel = plan.backend->bind(plan.choice.method, bound.problem);
  bound.kernel = {kernel.name, std::make_unique<StandInLaunch>(std::move(kernel.launch), std::move(weights),
                                                               is_staged ? output.size * output.element_bytes() : 0)};
  bound.backend = plan.backend;
  bound.is_makeshift = true;
}

int64_t StandIns::weight_bytes() const {
  const std::scoped_lock lock(mutex_);
  int64_t bytes = 0;
  for (const auto& [key, weights] : weights_) bytes += static_cast<int64_t>(weights.memory.byte_size());
  return bytes;
}

}  // namespace nybble::runtime
