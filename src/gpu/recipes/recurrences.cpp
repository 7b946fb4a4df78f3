#include "gpu/kernels/state_params.h"
#include "gpu/recipes/common.h"
#include "gpu/recipes/families.h"
#include "plan/kv_cache.h"

namespace nybble::gpu {
namespace {

// The step's inputs, which end with its positions and sequences, are the kernel's first buffers.
Recipe carrying_state(const Request& request, Source source, int64_t state_size, StateParams params) {
  const Operand& y = request.problem.outputs[0];
  params.rows = to_int(y.shape[0]);
  params.columns = to_int(y.size / y.shape[0]);
  source.constants["STATE_SIZE"] = std::to_string(state_size);
  std::vector<Place> buffers(request.problem.inputs.size());
  for (size_t input = 0; input < buffers.size(); ++input) buffers[input] = Place::input(input);
  buffers.insert(buffers.end(), {{Place::Kind::page_table}, {Place::Kind::kv_pages}, Place::output()});
  return {.dispatches = {{std::move(source), groups_for(params.columns, request), buffers, words_of(params)}}};
}

Recipe make_short_conv(const Request& request) {
  const Shape& filters = request.problem.inputs[CachedConv::kFilters].shape;
  return carrying_state(request, {"short_conv", request.group_size}, filters[0] - 1,
                        {.state_floats = to_int(short_conv_state_floats(filters)),
                         .has_bias = request.problem.has_input(CachedConv::kBias)});
}

Recipe make_recurrence(const Request& request) {
  const auto& op = std::get<Recurrence>(request.problem.op);
  const Shape& keys = request.problem.inputs[Recurrence::kKeys].shape;
  const Shape& values = request.problem.inputs[Recurrence::kValues].shape;
  return carrying_state(request, {"recurrence", request.group_size, {{"HAS_DELTA_RULE", flag(op.has_delta_rule)}}},
                        keys[2],
                        {.state_floats = to_int(recurrence_state_floats(keys, values)),
                         .heads = to_int(values[1]),
                         .key_heads = to_int(keys[1]),
                         .tiles_heads = op.tiles_heads});
}

constexpr auto kShortConvKernels = std::to_array<Kernel>({{"short_conv", any_request, no_cost, make_short_conv}});
constexpr auto kRecurrenceKernels =
    std::to_array<Kernel>({{"recurrence", any_request, no_cost, make_recurrence, {}, 32}});

}  // namespace

std::span<const Kernel> short_conv_kernels() { return kShortConvKernels; }
std::span<const Kernel> recurrence_kernels() { return kRecurrenceKernels; }

}  // namespace nybble::gpu
