// A row's tile is a work-item's rows and quads of columns.
#include "base/elements.h"
#include "gpu/kernels/matmul_params.h"
#include "gpu/recipes/common.h"
#include "gpu/recipes/cost.h"
#include "gpu/recipes/families.h"

namespace nybble::gpu {
namespace {

constexpr size_t kMatrixAxes = 2;

MatMulParams matmul_params(const Problem& problem) {
  const Operand& y = problem.outputs[0];
  const size_t leading = y.shape.size() - kMatrixAxes;
  const auto strides_of = [leading](const Operand& operand) {
    return broadcast_strides(std::span(operand.shape).first(operand.shape.size() - kMatrixAxes), leading);
  };
  const Shape a_strides = strides_of(problem.inputs[0]);
  const Shape b_strides = strides_of(problem.inputs[1]);
  MatMulParams params = {.batches = to_int(y.span_size(0, leading)),
                         .rows = to_int(y.shape[leading]),
                         .depth = to_int(problem.inputs[0].shape.back()),
                         .columns = to_int(y.shape.back())};
  for (size_t axis = leading; axis-- > 0;) {
    if (y.shape[axis] == 1) continue;
    params.sizes[params.axes] = to_int(y.shape[axis]);
    params.a_strides[params.axes] = to_int(a_strides[axis]);
    params.b_strides[params.axes++] = to_int(b_strides[axis]);
  }
  return params;
}

Recipe matmul_recipe(Source source, int64_t items, const Request& request) {
  return {{{std::move(source),
            groups_for(items, request),
            {Place::input(0), Place::input(1), Place::output()},
            words_of(matmul_params(request.problem))}}};
}

int64_t matmul_tiles(const Request& request) {
  const MatMulParams params = matmul_params(request.problem);
  return params.batches * divide_up(params.rows, request.tile[0]) *
         divide_up(params.columns, int64_t{4} * request.tile[1]);
}

bool multiplies_floats(const Request& request) { return is_float(request.problem.outputs[0].dtype); }
bool multiplies_integers(const Request& request) { return !multiplies_floats(request); }

double matmul_cost(const Request& request) {
  const auto depth = static_cast<double>(request.problem.inputs[0].shape.back());
  const double rows = request.tile[0];
  const double quads = request.tile[1];
  return time_for({static_cast<double>(matmul_tiles(request)), depth * rows * quads,
                   depth * (quads + (request.device().is_cpu ? rows : rows / 4))},
                  request.device());
}

Recipe make_float_matmul(const Request& request) {
  const Operand& a = request.problem.inputs[0];
  const Operand& b = request.problem.inputs[1];
  const Constants constants = {{"A", storage_of(a.dtype)},
                               {"B", storage_of(b.dtype)},
                               {"Y", storage_of(request.problem.outputs[0].dtype)},
                               {"A_FOURS", flag(a.shape.back() % 4 == 0)},
                               {"B_FOURS", flag(b.shape.back() % 4 == 0)},
                               {"ROWS", std::to_string(request.tile[0])},
                               {"QUADS", std::to_string(request.tile[1])}};
  return matmul_recipe({"matmul", request.group_size, constants}, matmul_tiles(request), request);
}

Recipe make_integer_matmul(const Request& request) {
  const Operand& y = request.problem.outputs[0];
  const std::map<int64_t, std::string> unsigned_types = {{1, "uchar"}, {2, "ushort"}, {4, "uint"}, {8, "uint64"}};
  const Constants constants = {{"ELEMENT", unsigned_types.at(y.element_bytes())},
                               {"SUM", y.element_bytes() == 8 ? "uint64" : "uint"}};
  return matmul_recipe({"matmul_integer", request.group_size, constants}, y.size, request);
}

constexpr auto kMatMulKernels = std::to_array<Kernel>({
    {"matmul.1x4", multiplies_floats, matmul_cost, make_float_matmul, {1, 1}},
    {"matmul.4x8", multiplies_floats, matmul_cost, make_float_matmul, {4, 2}},
    {"matmul.8x4", multiplies_floats, matmul_cost, make_float_matmul, {8, 1}},
    {"matmul.integer", multiplies_integers, no_cost, make_integer_matmul},
});

}  // namespace

bool is_matmul_step(const Step& step) {
  if (!std::holds_alternative<MatMul>(step.op)) return false;
  const Type& y = step.writes[0].type;
  return y.dtype != DType::float64 && y.dtype != DType::boolean && y.shape.size() <= MATMUL_BATCH_AXES + kMatrixAxes;
}

std::span<const Kernel> matmul_kernels() { return kMatMulKernels; }

}  // namespace nybble::gpu
