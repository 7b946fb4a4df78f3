// Softmax, norms and their gradients: a work-group for each row. A row's tile says whether it uses sub-groups,
// and for the kernels that hold a row in registers, how many fours a work-item should hold.
#include <algorithm>
#include <bit>
#include <cmath>

#include "gpu/kernels/norm_params.h"
#include "gpu/kernels/softmax_params.h"
#include "gpu/recipes/common.h"
#include "gpu/recipes/cost.h"
#include "gpu/recipes/families.h"

namespace nybble::gpu {
namespace {

bool uses_subgroups(const Request& request) { return request.tile[0] != 0; }
bool supports_team(const Request& request) { return !uses_subgroups(request) || request.device().has_subgroups; }

int64_t row_length(const Request& request) { return request.problem.inputs[0].shape.back(); }
int64_t row_count(const Request& request) {
  const Operand& x = request.problem.inputs[0];
  return x.span_size(0, x.shape.size() - 1);
}

double team_cost(const Request& request) {
  const double size = request.group_size;
  if (request.device().is_cpu) return size;
  const double fours = 3 * std::ceil(static_cast<double>(row_length(request)) / 4 / size);
  const double joining = std::log2(size) * (uses_subgroups(request) ? 2 : 8);
  // Groups smaller than the hardware's waves leave lanes idle.
  return time_for({static_cast<double>(row_count(request)) * std::max(size, 32.0), fours + joining, fours},
                  request.device());
}

Constants row_constants(const Request& request) {
  return {{"X", storage_of(request.problem.inputs[0].dtype)}, {"RAGGED", flag(row_length(request) % 4 != 0)}};
}

Dispatch team_dispatch(const Request& request, std::string kernel, Constants constants, std::vector<Place> buffers,
                       std::vector<int32_t> params) {
  constants.merge(row_constants(request));
  constants["Y"] = storage_of(request.problem.outputs[0].dtype);
  constants["USES_SUBGROUPS"] = flag(uses_subgroups(request));
  return {Source{std::move(kernel), request.group_size, std::move(constants)}, row_count(request), std::move(buffers),
          std::move(params), int64_t{4} * request.group_size};
}

// How the kernels that include held_rows.cl share the rows.
struct HeldRows {
  static constexpr int kLargestTeam = 512;
  static constexpr int64_t kMostFours = 8;
  int64_t team;
  int64_t fours;

  HeldRows(const Request& request, int group_size) {
    const int64_t all_fours = std::max<int64_t>(divide_up(row_length(request), 4), 1);
    // A few rows are done soonest if each has many work-items.
    const int64_t wanted = row_count(request) < request.device().compute_units ? 1 : request.tile[1];
    team = std::min<int64_t>(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(divide_up(all_fours, wanted)))),
                             group_size);
    fours = divide_up(all_fours, team);
  }
};

bool holds_rows(const Request& request) { return request.tile[1] != 0; }

bool supports_held(const Request& request) {
  return request.device().has_warps && request.group_size >= kWarpLanes &&
         request.group_size <= HeldRows::kLargestTeam &&
         HeldRows(request, request.group_size).fours <= HeldRows::kMostFours;
}

int best_held_group(const Request& request) {
  return std::max(static_cast<int>(HeldRows(request, request.group_size).team), kPlainGroup);
}

// Each team takes one of so many rows, or blocks of rows.
Dispatch held_dispatch(const Request& request, Dispatch dispatch, int64_t blocks) {
  const HeldRows held(request, request.group_size);
  dispatch.source.constants["TEAM"] = std::to_string(held.team);
  dispatch.source.constants["HELD"] = std::to_string(held.fours);
  dispatch.groups = divide_up(blocks, request.group_size / held.team);
  return dispatch;
}

Recipe make_softmax(const Request& request) {
  const SoftmaxParams params = {to_int(row_length(request)), std::get<Softmax>(request.problem.op).log};
  return {{team_dispatch(request, "softmax", {}, {Place::input(0), Place::output()}, words_of(params))}};
}

bool has_output(const Problem& problem, size_t index) {
  return index < problem.outputs.size() && problem.outputs[index].present;
}

Recipe make_norm(const Request& request) {
  const Problem& problem = request.problem;
  const Norm& op = std::get<Norm>(problem.op);
  const NormParams params = {.rows = to_int(row_count(request)),
                             .length = to_int(row_length(request)),
                             .epsilon = op.epsilon,
                             .has_scale = problem.has_input(Norm::kScale),
                             .has_bias = problem.has_input(Norm::kBias),
                             .has_means = has_output(problem, Norm::kMean),
                             .has_inverse_deviations = has_output(problem, Norm::kInverseDeviation)};
  const DType narrowed = problem.inputs[Norm::kX].dtype == DType::float32 ? problem.outputs[0].dtype : DType::float32;
  const Dispatch dispatch = team_dispatch(
      request, holds_rows(request) ? "norm_held" : "norm",
      {{"IS_RMS", flag(op.rms)}, {"NARROWED", storage_of(narrowed)}},
      {Place::input(Norm::kX), Place::input(Norm::kScale), Place::input(Norm::kBias), Place::output(Norm::kY),
       Place::output(Norm::kMean), Place::output(Norm::kInverseDeviation), overflow_fault(narrowed)},
      words_of(params));
  return {{holds_rows(request) ? held_dispatch(request, dispatch, params.rows) : dispatch}};
}

// Each block leaves two rows of sums, so there are no more than keep the device busy.
int64_t gradient_block_rows(const Request& request) {
  constexpr int64_t kMostBlocks = 128;
  constexpr int64_t kFewestBlockRows = 16;
  constexpr int64_t kItemsPerUnit = 1024;
  if (!holds_rows(request)) return std::max(divide_up(row_count(request), kMostBlocks), kFewestBlockRows);
  const int64_t teams = request.device().compute_units * kItemsPerUnit / HeldRows(request, request.group_size).team;
  return std::max(divide_up(row_count(request), teams), kFewestBlockRows / 4);
}

Recipe make_norm_gradient(const Request& request) {
  using enum NormGradient::Input;
  const Problem& problem = request.problem;
  const int64_t block_rows = gradient_block_rows(request);
  const NormParams params = {.rows = to_int(row_count(request)),
                             .length = to_int(row_length(request)),
                             .has_scale = problem.has_input(kScale),
                             .has_means = problem.has_input(kMean),
                             .has_dscale = has_output(problem, NormGradient::kDscale),
                             .has_dbias = has_output(problem, NormGradient::kDbias),
                             .blocks = to_int(divide_up(row_count(request), block_rows)),
                             .block_rows = to_int(block_rows)};
  const bool has_sums = params.has_dscale != 0 || params.has_dbias != 0;
  const int64_t fours = divide_up(params.length, 4);
  Recipe recipe;
  const Place sums =
      has_sums ? recipe.add_scratch(2 * fours * params.blocks * 16, request.device().alignment) : Place();
  Dispatch dx = team_dispatch(request, holds_rows(request) ? "norm_gradient_held" : "norm_dx", {},
                              {Place::input(kDy), Place::input(kX), Place::input(kScale), Place::input(kMean),
                               Place::input(kInverseDeviation), Place::output()},
                              words_of(params));
  if (holds_rows(request)) {
    dx.buffers.push_back(sums);
    dx = held_dispatch(request, dx, params.blocks);
  } else if (has_sums) {
    // They come first, since dx may take the place of dy.
    recipe.dispatches.push_back(
        {Source{"norm_block_sums", request.group_size, row_constants(request)},
         groups_for(params.blocks * fours, request),
         {Place::input(kDy), Place::input(kX), Place::input(kMean), Place::input(kInverseDeviation), sums},
         words_of(params)});
  }
  recipe.dispatches.push_back(dx);
  if (!has_sums) return recipe;
  recipe.dispatches.push_back({Source{"norm_totals", request.group_size},
                               2 * divide_up(fours, std::min(request.group_size, 8)),
                               {sums, Place::output(NormGradient::kDscale), Place::output(NormGradient::kDbias)},
                               words_of(params),
                               int64_t{16} * request.group_size});
  return recipe;
}

constexpr auto kSoftmaxKernels = std::to_array<Kernel>({
    {"softmax.serial", supports_team, team_cost, make_softmax, {0}, 1},
    {"softmax.short", supports_team, team_cost, make_softmax, {0}, 32},
    {"softmax.long", supports_team, team_cost, make_softmax, {0}, 256},
    {"softmax.subgroups", supports_team, team_cost, make_softmax, {1}, 128},
});

constexpr auto kNormKernels = std::to_array<Kernel>({
    {"norm.serial", supports_team, team_cost, make_norm, {0}, 1},
    {"norm.short", supports_team, team_cost, make_norm, {0}, 32},
    {"norm.long", supports_team, team_cost, make_norm, {0}, 256},
    {"norm.subgroups", supports_team, team_cost, make_norm, {1}, 128},
    {"norm.warps", supports_held, no_cost, make_norm, {1, 8}, HeldRows::kLargestTeam, kNoImages, best_held_group},
});

constexpr auto kNormGradientKernels = std::to_array<Kernel>({
    {"norm_gradient.serial", supports_team, team_cost, make_norm_gradient, {0}, 1},
    {"norm_gradient.group", supports_team, team_cost, make_norm_gradient, {0}, 128},
    {"norm_gradient.subgroups", supports_team, team_cost, make_norm_gradient, {1}, 128},
    {"norm_gradient.warps",
     supports_held,
     no_cost,
     make_norm_gradient,
     {1, 2},
     HeldRows::kLargestTeam,
     kNoImages,
     best_held_group},
});

}  // namespace

std::span<const Kernel> softmax_kernels() { return kSoftmaxKernels; }
std::span<const Kernel> norm_kernels() { return kNormKernels; }
std::span<const Kernel> norm_gradient_kernels() { return kNormGradientKernels; }

}  // namespace nybble::gpu
