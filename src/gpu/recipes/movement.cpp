// The operations that only move or list elements.
#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "gpu/kernels/count_params.h"
#include "gpu/kernels/gather_params.h"
#include "gpu/kernels/literal_params.h"
#include "gpu/kernels/pad_params.h"
#include "gpu/kernels/transpose_params.h"
#include "gpu/recipes/elements.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/strided.h"
#include "ir/indexing.h"

namespace nybble::gpu {
namespace {

Dispatch copy_dispatch(const Request& request, size_t input, StridedParams params) {
  const DType from = request.problem.inputs[input].dtype;
  const DType to = request.problem.outputs[0].dtype;
  const int together = to_int(elements_moved_together(from, to, common_run(params, 2, false)));
  take_together(params, together);
  for (int array = 0; array < 2; ++array) {
    params.starts[array] /= together;
    for (int& stride : params.strides[array]) stride /= together;
  }
  return {Source{"copy", request.group_size, moved_constants(from, to, together)},
          groups_for(params.count, request),
          {Place::input(input), Place::output()},
          words_of(params)};
}

StridedParams view_params(const Problem& problem) {
  const Shape& shape = problem.outputs[0].shape;
  const StridedView view = strided_view(problem.op, problem.inputs[0].shape, shape.size()).value();
  StridedParams params = strided_params(shape, {dense_strides(shape), view.strides});
  params.starts[1] = to_int(view.offset);
  return params;
}

Recipe make_view_copy(const Request& request) { return {{copy_dispatch(request, 0, view_params(request.problem))}}; }

bool turns_matrices(const Request& request) {
  if (!std::holds_alternative<Transpose>(request.problem.op)) return false;
  const StridedParams params = view_params(request.problem);
  return params.axes >= 2 && params.axes <= 3 && params.strides[1][1] == 1 && params.strides[1][0] == params.sizes[1];
}

// It pays where the squares are mostly full. A CPU's caches do the same for nothing.
double transpose_cost(const Request& request) {
  const StridedParams params = view_params(request.problem);
  return !request.device().is_cpu && std::min(params.sizes[0], params.sizes[1]) >= TRANSPOSE_SIDE / 2 ? -1 : 1;
}

Recipe make_transpose(const Request& request) {
  const StridedParams view = view_params(request.problem);
  const TransposeParams params = {.rows = view.sizes[0], .columns = view.sizes[1]};
  const Operand& x = request.problem.inputs[0];
  const Operand& y = request.problem.outputs[0];
  const int64_t matrices = view.count / params.rows / params.columns;
  return {{{Source{"transpose", request.group_size, moved_constants(x.dtype, y.dtype)},
            matrices * divide_up(params.rows, TRANSPOSE_SIDE) * divide_up(params.columns, TRANSPOSE_SIDE),
            {Place::input(0), Place::output()},
            words_of(params),
            std::max(x.element_bytes(), y.element_bytes()) * TRANSPOSE_SIDE * (TRANSPOSE_SIDE + 1)}}};
}

Recipe make_concat(const Request& request) {
  const Problem& problem = request.problem;
  const int64_t axis = std::get<Concat>(problem.op).axis;
  const Shape strides = dense_strides(problem.outputs[0].shape);
  Recipe recipe;
  int64_t start = 0;
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    const Operand& part = problem.inputs[i];
    if (part.size == 0) continue;
    StridedParams params = strided_params(part.shape, {strides, dense_strides(part.shape)});
    params.starts[0] = to_int(start * strides[axis]);
    recipe.dispatches.push_back(copy_dispatch(request, i, params));
    start += part.shape[axis];
  }
  return recipe;
}

Recipe make_pad(const Request& request) {
  static_assert(static_cast<int>(Pad::Mode::reflect) == PAD_REFLECT && static_cast<int>(Pad::Mode::wrap) == PAD_WRAP);
  const Problem& problem = request.problem;
  const Pad& op = std::get<Pad>(problem.op);
  const Operand& y = problem.outputs[0];
  PadParams params = {.count = to_int(y.size), .mode = static_cast<int>(op.mode), .has_fill = problem.has_input(1)};
  for (size_t axis = y.shape.size(); axis-- > 0; ++params.axes) {
    if (params.axes == PAD_AXES) throw DeviceError("it has too many axes");
    params.input[params.axes] = to_int(problem.inputs[0].shape[axis]);
    params.output[params.axes] = to_int(y.shape[axis]);
    params.before[params.axes] = to_int(op.before[axis].value());
    to_int(4 * y.shape[axis]);  // A reflection's arithmetic goes that far.
  }
  return {{{Source{"pad", request.group_size, moved_constants(y.dtype, y.dtype)},
            groups_for(y.size, request),
            {Place::input(0), Place::input(1), Place::output()},
            words_of(params)}}};
}

Recipe make_gather(const Request& request) {
  const Operand& table = request.problem.inputs[0];
  const Operand& indices = request.problem.inputs[1];
  const int64_t axis = std::get<Gather>(request.problem.op).axis;
  const int64_t inner = table.span_size(axis + 1, table.shape.size());
  const int64_t together = elements_moved_together(table.dtype, table.dtype, inner);
  const GatherParams params = {.count = to_int(request.problem.outputs[0].size / together),
                               .length = to_int(table.shape[axis]),
                               .indices = to_int(indices.size),
                               .inner = to_int(inner / together)};
  Constants constants = moved_constants(table.dtype, table.dtype, together);
  constants["INDEX"] = integer_type(indices.dtype);
  return {.dispatches = {{Source{"gather", request.group_size, constants},
                          groups_for(params.count, request),
                          {Place::input(0), Place::input(1), Place::output(), {Place::Kind::fault}},
                          words_of(params)}},
          .explain_fault = [length = params.length](int64_t index) { gather_position(index, length); }};
}

Recipe make_iota(const Request& request) {
  const CountParams params = {to_int(request.problem.outputs[0].size)};
  return {
      {{Source{"iota", request.group_size}, groups_for(params.count, request), {Place::output()}, words_of(params)}}};
}

Recipe make_sizes(const Request& request) {
  const Sizes& op = std::get<Sizes>(request.problem.op);
  std::vector<std::byte> bytes(op.values.size() * size_of(op.dtype));
  for (int64_t i = 0; i < std::ssize(op.values); ++i) store_integer(op.dtype, bytes.data(), i, op.values[i].value());
  Recipe recipe;
  for (int first = 0; first < std::ssize(bytes); first += sizeof(LiteralParams::words)) {
    LiteralParams params = {first, to_int(std::min<int64_t>(std::ssize(bytes) - first, sizeof params.words))};
    std::memcpy(params.words, &bytes[first], params.count);
    recipe.dispatches.push_back({Source{"literal", request.group_size},
                                 groups_for(params.count, request),
                                 {Place::output()},
                                 words_of(params)});
  }
  return recipe;
}

template <class Record>
bool moves_by(const Request& request) {
  return std::holds_alternative<Record>(request.problem.op);
}

bool is_view(const Request& request) { return !moves_by<Concat>(request); }

constexpr auto kCopyKernels = std::to_array<Kernel>({
    {"copy", is_view, no_cost, make_view_copy, {}, kPlainGroup},
    {"copy.transpose", turns_matrices, transpose_cost, make_transpose, {}, kPlainGroup},
    {"copy.concat", moves_by<Concat>, no_cost, make_concat, {}, kPlainGroup},
});

constexpr auto kSelectionKernels = std::to_array<Kernel>({
    {"pad", moves_by<Pad>, no_cost, make_pad, {}, kPlainGroup},
    {"gather", moves_by<Gather>, no_cost, make_gather, {}, kPlainGroup},
    {"iota", moves_by<Iota>, no_cost, make_iota},
    {"sizes", moves_by<Sizes>, no_cost, make_sizes},
});

}  // namespace

std::span<const Kernel> copy_kernels() { return kCopyKernels; }
std::span<const Kernel> selection_kernels() { return kSelectionKernels; }

}  // namespace nybble::gpu
