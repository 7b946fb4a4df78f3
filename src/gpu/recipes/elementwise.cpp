// Element-wise functions and casts.
#include <algorithm>

#include "base/elements.h"
#include "gpu/kernels/count_params.h"
#include "gpu/recipes/elements.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/strided.h"

namespace nybble::gpu {
namespace {

const Elementwise& map_of(const Request& request) { return std::get<Elementwise>(request.problem.op); }
bool is_selection(const Request& request) { return map_of(request).function == Function::select; }
bool compares(const Request& request) { return is_comparison(map_of(request).function); }

bool maps_floats(const Request& request) {
  return !is_selection(request) && is_float(request.problem.outputs[0].dtype);
}
bool maps_integers(const Request& request) {
  return !is_selection(request) && !compares(request) && !maps_floats(request);
}

// A function of one operand is given it twice.
Recipe map_recipe(const Request& request, Source source, const StridedParams& params) {
  std::vector<Place> buffers = {Place::input(0)};
  const size_t operands = request.problem.inputs.size();
  if (operands == 3) buffers.push_back(Place::input(1));
  buffers.push_back(Place::input(operands - 1));
  buffers.push_back(Place::output());
  return {{{std::move(source), groups_for(params.count, request), buffers, words_of(params)}}};
}

Recipe make_float_map(const Request& request) {
  const Problem& problem = request.problem;
  const Elementwise& op = map_of(request);
  StridedParams params = broadcast_params(problem);
  params.alpha = op.alpha;
  params.beta = op.beta;
  const bool is_in_fours = common_run(params, problem.inputs.size() + 1, true) % 4 == 0;
  if (is_in_fours) take_together(params, 4);
  const Constants constants = {{"MAP", fmt::format("function_{}", name_of(op.function))},
                               {"OPERANDS", std::to_string(problem.inputs.size())},
                               {"IN_FOURS", flag(is_in_fours)},
                               {"A", storage_of(problem.inputs.front().dtype)},
                               {"B", storage_of(problem.inputs.back().dtype)},
                               {"Y", storage_of(problem.outputs[0].dtype)}};
  Recipe recipe = map_recipe(request, {"map", request.group_size, constants}, params);
  recipe.dispatches.front().buffers.push_back(overflow_fault(problem.outputs[0].dtype));
  return recipe;
}

Recipe make_integer_map(const Request& request) {
  const Elementwise& op = map_of(request);
  const DType dtype = request.problem.outputs[0].dtype;
  const bool is_narrow = size_of(dtype) < 4;
  Constants constants = number_constants(dtype);
  constants["MAP"] = fmt::format("integer_{}", name_of(op.function));
  constants["NUMBER"] = is_narrow ? "int" : integer_type(dtype);
  constants["BITS"] = is_narrow ? "uint" : raw_type(request.problem.outputs[0].element_bytes());
  if (op.function == Function::clamp) {
    constants["LOWEST"] = integer_literal(dtype, op.alpha);
    constants["HIGHEST"] = integer_literal(dtype, op.beta);
  }
  return map_recipe(request, {"map_integers", request.group_size, constants}, broadcast_params(request.problem));
}

Recipe make_comparison(const Request& request) {
  const std::map<Function, std::string> signs = {
      {Function::equal, "=="}, {Function::less, "<"}, {Function::less_equal, "<="}};
  Constants constants = number_constants(request.problem.inputs[0].dtype);
  constants["COMPARISON"] = signs.at(map_of(request).function);
  return map_recipe(request, {"compare", request.group_size, constants}, broadcast_params(request.problem));
}

Recipe make_selection(const Request& request) {
  const Constants constants = {{"ELEMENT", raw_type(request.problem.outputs[0].element_bytes())}};
  return map_recipe(request, {"choose", request.group_size, constants}, broadcast_params(request.problem));
}

Recipe make_cast(const Request& request) {
  const Operand& y = request.problem.outputs[0];
  Constants constants = number_constants(request.problem.inputs[0].dtype);
  if (is_float(y.dtype)) {
    constants["Y"] = storage_of(y.dtype);
    constants["NARROWS"] = flag(is_half_width_float(y.dtype));
  } else {
    constants["TARGET"] = integer_type(y.dtype);
    constants["TO_BOOLEAN"] = flag(y.dtype == DType::boolean);
    constants["LOWEST"] = integer_literal(y.dtype, -kInfinity);
    constants["HIGHEST"] = integer_literal(y.dtype, kInfinity);
  }
  return {{{Source{"cast", request.group_size, constants},
            groups_for(y.size, request),
            {Place::input(0), Place::output()},
            words_of(CountParams{to_int(y.size)})}}};
}

constexpr auto kElementwiseKernels = std::to_array<Kernel>({
    {"map.floats", maps_floats, no_cost, make_float_map, {}, kPlainGroup},
    {"map.integers", maps_integers, no_cost, make_integer_map, {}, kPlainGroup},
    {"map.compare", compares, no_cost, make_comparison, {}, kPlainGroup},
    {"map.select", is_selection, no_cost, make_selection, {}, kPlainGroup},
});

constexpr auto kCastKernels = std::to_array<Kernel>({{"cast", any_request, no_cost, make_cast, {}, kPlainGroup}});

}  // namespace

bool is_elementwise_step(const Step& step) {
  const auto* op = std::get_if<Elementwise>(&step.op);
  if (op == nullptr) return false;
  if (op->function == Function::select) return true;
  // The curves take integers through float64.
  const bool is_exact =
      op->function <= Function::round || op->function == Function::clamp || op->function >= Function::add;
  return has_no_float64(step) && (is_exact || is_float(step.reads[0].type.dtype));
}

bool is_float_map_step(const Step& step) {
  return is_elementwise_step(step) && std::get<Elementwise>(step.op).function != Function::select &&
         is_float(step.writes[0].type.dtype);
}

std::span<const Kernel> elementwise_kernels() { return kElementwiseKernels; }
std::span<const Kernel> cast_kernels() { return kCastKernels; }

}  // namespace nybble::gpu
