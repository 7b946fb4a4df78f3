#include "compile/placer.h"

#include <algorithm>

#include "base/byte_count.h"
#include "base/error.h"
#include "compile/pieces.h"
#include "plan/device_error.h"

namespace nybble {
namespace {

// One step may read two tensors and write a third.
int64_t activation_bytes(const Graph& graph, const DeviceMemory& device) {
  int64_t largest = 0;
  for (const Value& value : graph.values) {
    if (!value.is_foldable && !value.weights) largest = std::max(largest, value.type.bytes().typical());
  }
  return 3 * std::min(largest, largest_whole_operand(device));
}

// A problem takes a use with no buffer for absent.
Problem problem_before_buffers(Step step) {
  step.writes[0].buffer = 0;
  if (step.weights) step.reads[kWeightsInput].buffer = 0;
  return typical_problem(step);
}

// Whether what follows it is better off on its side. A table is only read from.
bool is_heavy(const Op& op) {
  return std::holds_alternative<Conv>(op) || std::holds_alternative<MatMul>(op) ||
         std::holds_alternative<Experts>(op) || keeps_state(op);
}

}  // namespace

bool is_kept_on_device(const Plan& plan, const Step& step, size_t input, const DeviceMemory& device) {
  if (!step.has_input(input)) return false;
  const Buffer& buffer = plan.buffers[step.reads[input].buffer];
  const bool is_packed = step.weights && input == kWeightsInput;
  return buffer.space == Space::weights && (is_packed || buffer.bytes.value() <= largest_whole_operand(device));
}

Placer::Placer(const Graph& graph, Program& program, const CompileSettings& settings)
    : program_(program), settings_(settings), first_(*settings.backends.front()), device_(first_.device_memory()) {
  if (!device_) return;
  free_bytes_ = device_->bytes = std::min(device_->bytes, settings.device_bytes);
  if (!settings.options.no_fallback)
    free_bytes_ -= std::max(device_->bytes / kSpareShare, activation_bytes(graph, *device_));
}

std::set<int32_t> Placer::new_weights(const Plan& plan, const Step& step) const {
  std::set<int32_t> indices;
  for (size_t i = 0; i < step.reads.size(); ++i) {
    if (!is_kept_on_device(plan, step, i, *device_)) continue;
    const int32_t index = plan.buffers[step.reads[i].buffer].index;
    if (!on_device_.contains(index)) indices.insert(index);
  }
  return indices;
}

int64_t Placer::new_bytes(const Plan& plan, const Step& step) const {
  const Options& options = settings_.options;
  int64_t bytes = 0;
  for (const int32_t index : new_weights(plan, step))
    bytes += static_cast<int64_t>(program_.weights[index].byte_size());
  if (keeps_state(step.op) && !layers_on_device_.contains(*cache_layer_of(step.op)) && !options.no_fallback) {
    const auto layout = CacheLayout::uniform(KvLayout::of_step(step, options.precision, is_quantized_));
    // A pool grows a layer at a time, which is then held twice.
    bytes += layout->bytes_for(settings_.reserved_context, kPagePositions) * (layers_on_device_.empty() ? 2 : 1);
  }
  return bytes;
}

void Placer::check_device(const Plan& plan, const Step& step, const Choice& choice, bool has_weights_already) {
  int64_t bytes = new_bytes(plan, step);
  // Any other step holds nothing that is laid out for the device, so it can still move when it is bound.
  if (step.weights || keeps_state(step.op)) {
    Problem problem = problem_before_buffers(step);
    if (!step.weights) {
      const KvLayout state = KvLayout::of_step(step, settings_.options.precision, is_quantized_);
      const int64_t positions = settings_.options.no_fallback ? 1 : settings_.reserved_context;
      if (CacheLayout::uniform(state)->bytes_for(positions, kPagePositions) > device_->largest_buffer)
        throw DeviceError("the device is too small for the KV cache");
      problem.cache_dtype = state.dtype;
    }
    const int64_t packed_bytes =
        first_.try_out(choice.method, cut_into_pieces(problem, device_->largest_buffer).front().problem);
    if (!has_weights_already) bytes += packed_bytes;
  }
  lacks_room_ = bytes > std::max<int64_t>(free_bytes_, 0);
  if (lacks_room_) {
    throw DeviceError(
        fmt::format("the {} that the device has for it cannot hold all the weights", bytes_text(device_->bytes)));
  }
}

Assignment Placer::assign(const Plan& plan, Step& step, const Backend* holder) {
  cause_.clear();
  lacks_room_ = false;
  Assignment assignment;
  for (const Backend* backend : settings_.backends.subspan(device_ ? 1 : 0)) {
    if (const std::optional<Choice> choice = backend->choose(step)) {
      assignment = {backend, *choice};
      break;
    }
  }
  NYBBLE_ASSERT(assignment.backend != nullptr);  // The last runs everything.
  // A step that reads another's keys goes where they are.
  const auto* const attention = std::get_if<CachedAttention>(&step.op);
  const bool shares_keys = attention != nullptr && attention->shared_key_heads != 0;
  const bool may_use_device = shares_keys ? layers_on_device_.contains(attention->layer) : !is_device_full_;
  if (std::optional<Choice> choice = device_ && may_use_device ? first_.choose(step) : std::nullopt) {
    try {
      if (!shares_keys) check_device(plan, step, *choice, holder == &first_);
      if (!step.weights) choice->overwritable_inputs &= assignment.choice.overwritable_inputs;
      assignment = {&first_, *choice};
    } catch (const BuildError& error) {
      program_.avoids_failed_kernel = true;
      cause_ = error.what();
    } catch (const DeviceError& error) {
      cause_ = error.what();
    }
  }
  step.backend = assignment.backend->name();
  step.method = assignment.choice.method;
  return assignment;
}

void Placer::settle(const Plan& plan, const Step& step) {
  is_quantized_ = is_quantized_ || (step.weights && step.weights->is_coded());
  if (step.backend == first_.name()) {
    if (!device_) return;
    free_bytes_ -= new_bytes(plan, step);
    if (keeps_state(step.op)) layers_on_device_.insert(*cache_layer_of(step.op));
    return on_device_.merge(new_weights(plan, step));
  }
  if (is_device_full_) return;
  if (cause_.empty()) {
    const Use& typical = step.reads.empty() ? step.writes[0] : step.reads[0];
    cause_ = fmt::format("the {} backend has no kernel for {} of {}", first_.name(), name_of(step.op),
                         name_of(typical.type.dtype));
  }
  if (settings_.options.no_fallback)
    fail("{}. Leave out --no-fallback to run it on the {} backend.", cause_, step.backend);
  is_device_full_ = lacks_room_ && is_heavy(step.op);
  program_.notices.push_back(fmt::format("node '{}' runs on the {} backend: {}.{}", printable(step.name), step.backend,
                                         cause_, is_device_full_ ? " So do all that follow it." : ""));
}

}  // namespace nybble
