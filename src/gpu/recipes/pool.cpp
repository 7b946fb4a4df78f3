#include "gpu/kernels/pool_params.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/window.h"

namespace nybble::gpu {
namespace {

Recipe make_pool(const Request& request) {
  const Pool& op = std::get<Pool>(request.problem.op);
  const Operand& y = request.problem.outputs[0];
  PoolParams params = {.window = window_params(op.window, request.problem),
                       .counted_to = {1, 1, 1},
                       .pixels = to_int(y.span_size(0, y.shape.size() - 1)),
                       .channels = to_int(y.shape.back())};
  const bool counts_pads = op.kind == Pool::Kind::average_with_pads;
  for (size_t axis = 0; axis < op.window.rank(); ++axis) {
    const size_t place = kMostSpatialAxes - op.window.rank() + axis;
    params.counted_from[place] = counts_pads ? -params.window.before[place] : 0;
    params.counted_to[place] = to_int(params.window.input[place] + (counts_pads ? op.window.after[axis].value() : 0));
  }
  const Constants constants = {{"X", storage_of(request.problem.inputs[0].dtype)},
                               {"Y", storage_of(y.dtype)},
                               {"IS_MAX", flag(op.kind == Pool::Kind::max)},
                               {"RAGGED", flag(params.channels % kQuad != 0)}};
  Recipe recipe;
  recipe.dispatches.push_back({Source{"pool", request.group_size, constants},
                               groups_for(params.pixels * divide_up(params.channels, kQuad), request),
                               {Place::input(0), Place::output()},
                               words_of(params)});
  return recipe;
}

constexpr auto kPoolKernels = std::to_array<Kernel>({{"pool", any_request, no_cost, make_pool}});

}  // namespace

std::span<const Kernel> pool_kernels() { return kPoolKernels; }

}  // namespace nybble::gpu
