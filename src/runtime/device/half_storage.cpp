// What overflows fp16 in real models is a transformer's residual stream and the gated products that feed it, squares
// and exponentials, and masks. So only layers' results are narrowed, with what is no larger than they are. The
// kernels that can make a value larger report one that overflows all the same.
#include "runtime/device/half_storage.h"

#include <algorithm>
#include <set>

#include "compile/device_schedule.h"
#include "gpu/backend.h"

namespace nybble::runtime {
namespace {

bool has_bit(uint32_t mask, size_t index) { return (mask >> std::min<size_t>(index, 31) & 1) != 0; }

bool gives_moderate_values(const BoundStep& bound) {
  const Op& op = bound.problem.op;
  if (std::holds_alternative<Conv>(op)) return !bound.problem.has_input(Conv::kGate);
  if (const auto* softmax = std::get_if<Softmax>(&op)) return !softmax->log;
  return std::holds_alternative<Norm>(op) || heads_of(op) != nullptr;
}

bool keeps_size(const Op& op) {
  using enum Function;
  if (const auto* map = std::get_if<Elementwise>(&op)) {
    constexpr Function kTame[] = {abs,        negate, tanh,      sigmoid, clamp, leaky_relu, elu, hard_sigmoid,
                                  hard_swish, gelu,   gelu_tanh, silu,    add,   min,        max};
    return std::ranges::count(kTame, map->function) > 0;
  }
  return std::holds_alternative<Pool>(op) || std::holds_alternative<Transpose>(op) ||
         std::holds_alternative<Slice>(op) || std::holds_alternative<Expand>(op) || std::holds_alternative<Concat>(op);
}

// The uses that rule out fp16 for their buffers, whatever the other buffers are.
void remove_wide_uses(const BoundStep& bound, bool is_on_device, std::set<BufferId>& narrow) {
  const Step& step = *bound.step;
  const gpu::Method* method = is_on_device ? &gpu::method_named(step.method) : nullptr;
  // Such as the exact sums of MatMulInteger.
  const bool gives_integers = !is_float(step.writes.front().type.dtype);
  for (size_t i = 0; i < step.reads.size(); ++i) {
    if (method == nullptr || !has_bit(method->half_inputs, i) || gives_integers ||
        std::holds_alternative<Norm>(step.op) || step.reads[i].type.dtype != DType::float32)
      narrow.erase(step.reads[i].buffer);
  }
  for (size_t i = 0; i < step.writes.size(); ++i) {
    if (method == nullptr || !has_bit(method->half_outputs, i) || step.writes[i].type.dtype != DType::float32 ||
        !(gives_moderate_values(bound) || keeps_size(step.op)))
      narrow.erase(step.writes[i].buffer);
  }
}

// A sum with a wide value may be as large as that, and a layer's residual is such a sum. So is attention.
bool inherits_width(const BoundStep& bound, const std::set<BufferId>& narrow) {
  const std::vector<Use>& reads = bound.step->reads;
  const auto is_wide = [&](const Use& use) { return use.buffer != kAbsent && !narrow.contains(use.buffer); };
  if (std::holds_alternative<Conv>(bound.problem.op))
    return bound.problem.has_input(Conv::kResidual) && is_wide(reads[Conv::kResidual]);
  if (std::holds_alternative<Attention>(bound.problem.op)) return is_wide(reads[Attention::kValues]);
  return keeps_size(bound.problem.op) && std::ranges::any_of(reads, is_wide);
}

}  // namespace

void store_as_halves(const Plan& plan, size_t segment, std::span<BoundStep> steps,
                     const std::vector<bool>& is_on_device) {
  std::set<BufferId> narrow;
  for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) {
    const Buffer& buffer = plan.buffers[id];
    if (buffer.space == Space::arena && buffer.index == static_cast<int32_t>(segment) &&
        !outlives_steps(plan, segment, id))
      narrow.insert(id);
  }
  for (size_t i = 0; i < steps.size(); ++i) remove_wide_uses(steps[i], is_on_device[i], narrow);
  // A step that works in place can widen a buffer that earlier steps read, so one pass may not be enough.
  for (size_t before = 0; before != narrow.size();) {
    before = narrow.size();
    for (const BoundStep& bound : steps) {
      if (inherits_width(bound, narrow)) narrow.erase(bound.step->writes[0].buffer);
    }
  }

  const auto set_types = [&](std::span<const Use> uses, std::span<Operand> operands) {
    for (size_t i = 0; i < uses.size(); ++i)
      operands[i].dtype = narrow.contains(uses[i].buffer) ? DType::float16 : uses[i].type.dtype;
  };
  for (BoundStep& bound : steps) {
    set_types(bound.step->reads, bound.problem.inputs);
    set_types(bound.step->writes, bound.problem.outputs);
  }
}

}  // namespace nybble::runtime
