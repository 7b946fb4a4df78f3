// A row's tile is the number of outputs that a work-group shares out; 0 gives each work-item its own.
#include <algorithm>

#include "base/elements.h"
#include "gpu/kernels/reduce_params.h"
#include "gpu/recipes/cost.h"
#include "gpu/recipes/elements.h"
#include "gpu/recipes/families.h"

namespace nybble::gpu {
namespace {

ReduceParams reduce_params(const Problem& problem) {
  const Reduce& op = std::get<Reduce>(problem.op);
  const Operand& x = problem.inputs[0];
  return {.outputs = to_int(problem.outputs[0].size),
          .length = to_int(x.span_size(op.first_axis, op.first_axis + op.axis_count)),
          .inner = to_int(x.span_size(op.first_axis + op.axis_count, x.shape.size()))};
}

int reduce_lanes(const Request& request) {
  return request.tile[0] == 0 ? 1 : std::max(request.group_size / request.tile[0], 1);
}

double reduce_cost(const Request& request) {
  const ReduceParams params = reduce_params(request.problem);
  const double lanes = reduce_lanes(request);
  if (request.device().is_cpu) return lanes;
  // Neighbouring work-items should read neighbouring elements.
  const bool is_scattered = params.inner == 1 ? lanes < request.group_size : lanes == request.group_size;
  const double elements = params.length / lanes;
  return time_for({params.outputs * lanes, elements + (lanes > 1 ? 30 : 0), elements * (is_scattered ? 4 : 1)},
                  request.device());
}

Constants reduce_constants(const Reduce& op, DType dtype) {
  using enum Reduce::Kind;
  Constants constants = number_constants(dtype);
  constants["GIVES_INDEX"] = flag(op.gives_index());
  if (op.kind <= product) {
    constants["OPERATION"] = op.kind == product ? "*" : "+";
    constants["IDENTITY"] = flag(op.kind == product);
    constants["TOTAL"] = is_float(dtype) ? "float" : "uint64";
    constants["IS_MEAN"] = flag(op.kind == mean);
    constants["MEAN"] = dtype == DType::uint64 ? "uint64" : "int64";
    return constants;
  }
  const bool seeks_max = op.kind == max || op.kind == first_argmax || op.kind == last_argmax;
  constants["BEATS"] = seeks_max ? ">" : "<";
  constants["WANTS_LAST"] = flag(op.kind == last_argmax || op.kind == last_argmin);
  if (is_float(dtype)) {
    constants["IDENTITY"] = seeks_max ? "(-INFINITY)" : "INFINITY";
  } else {
    constants["IDENTITY"] = integer_literal(dtype, seeks_max ? -kInfinity : kInfinity);
  }
  return constants;
}

Recipe make_reduce(const Request& request) {
  constexpr int64_t kLargestState = 16;
  const ReduceParams params = reduce_params(request.problem);
  const int lanes = reduce_lanes(request);
  Constants constants = reduce_constants(std::get<Reduce>(request.problem.op), request.problem.inputs[0].dtype);
  constants["LANES"] = std::to_string(lanes);
  constants["Y"] = storage_of(request.problem.outputs[0].dtype);
  return {{{Source{"reduce", request.group_size, constants},
            groups_for(int64_t{params.outputs} * lanes, request),
            {Place::input(0), Place::output()},
            words_of(params),
            lanes > 1 ? kLargestState * request.group_size : 0}}};
}

constexpr auto kReduceKernels = std::to_array<Kernel>({
    {"reduce.serial", any_request, reduce_cost, make_reduce, {0}},
    {"reduce.rows", any_request, reduce_cost, make_reduce, {1}, 128},
    {"reduce.columns", any_request, reduce_cost, make_reduce, {16}, 128},
});

}  // namespace

std::span<const Kernel> reduce_kernels() { return kReduceKernels; }

}  // namespace nybble::gpu
