#include "gpu/kernels/experts_params.h"
#include "gpu/kernels/route_params.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/panels.h"
#include "ir/indexing.h"

namespace nybble::gpu {
namespace {

Recipe make_route(const Request& request) {
  const Shape& ranks = request.problem.inputs[Route::kRanks].shape;
  const RouteParams params = {to_int(ranks[1]), to_int(std::get<Route>(request.problem.op).chosen)};
  return {
      .dispatches = {
          {Source{"route", request.group_size, {{"USES_SUBGROUPS", flag(request.device().has_warps)}, {"RAGGED", "0"}}},
           ranks[0],
           {Place::input(Route::kRanks), Place::input(Route::kScores), Place::output(Route::kChoices),
            Place::output(Route::kChosenScores)},
           words_of(params),
           int64_t{4} * request.group_size}}};
}

enum ExpertsKind : uint8_t { kSharedDepth, kSerial, kTensorCores };

Recipe make_experts(const Request& request) {
  const Problem& problem = request.problem;
  const Layer layer(request);
  const WeightLayout& layout = layer.layout();
  const Shape& x = problem.inputs[Experts::kX].shape;
  const int64_t experts = std::get<Experts>(problem.op).experts;
  Constants constants = layer.weight_constants();
  constants.merge(Constants{{"X", "f32"},
                            {"Y", "f32"},
                            {"RESIDUAL", "f32"},
                            {"GATE", "f32"},
                            {"ACTIVATION", "function_clamp"},
                            {"HAS_NORM", "0"},
                            {"SPLIT", "0"},
                            {"ROWS", "1"},
                            {"QUADS", "1"},
                            {"SCALAR_INPUTS", "0"},
                            {"RAGGED", flag(layout.group_outputs % kQuad != 0)},
                            {"RAGGED_INPUT", flag(x[2] % kQuad != 0)}});
  const bool uses_mma = request.tile[0] == kTensorCores;
  if (uses_mma) {
    constants.merge(MmaPanel(layout, 1).format_constants());
    constants.merge(MmaPanel::kernel_constants(request.group_size, request.device()));
    constants["SHARERS"] = std::to_string(request.group_size / kWarpLanes);
  }

  Recipe recipe = {.rounding = uses_mma ? 0x1p-11 : 0};
  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    ExpertsParams params = {.product = {.conv = {.layer = layer.params(piece), .channels = to_int(x[2])},
                                        .rows = to_int(x[0] * x[1]),
                                        .depth = to_int(layout.depth),
                                        .splits = 1,
                                        .split_depth = to_int(layout.depth)},
                            .experts = to_int(experts),
                            .panels = to_int(layout.panels() / experts),
                            .choices_per_row = to_int(problem.outputs[0].shape[1] / x[1])};
    params.product.conv.layer.has_bias = problem.has_input(Experts::kBias);
    recipe.dispatches.push_back({Source{uses_mma ? "mma_experts" : "experts", request.group_size, constants},
                                 problem.inputs[Experts::kChoices].size * params.panels,
                                 {Place::input(Experts::kX),
                                  Place::input(Experts::kChoices),
                                  layer.weights(piece),
                                  Place::input(Experts::kBias),
                                  Place::output(),
                                  {Place::Kind::fault}},
                                 words_of(params),
                                 int64_t{16} * request.group_size});
  }
  recipe.explain_fault = [experts](int64_t expert) { checked_row(expert, experts); };
  return recipe;
}

// A CPU's work-items run one after another, so sharing the depth among them gains nothing there.
double experts_cost(const Request& request) {
  return request.device().is_cpu == (request.tile[0] == kSerial) ? 1e6 : 2e6;
}

// The unit of experts_groups.cpp's costs.
double mma_experts_cost(const Request& /*request*/) { return 1; }

bool supports_mma_experts(const Request& request) {
  return request.group_size >= kWarpLanes && MmaPanel(Layer(request).layout(), 1).is_possible(request.target);
}

int best_mma_experts_group(const Request& request) {
  const Layer layer(request);
  const int64_t panels = layer.layout().panels() / std::get<Experts>(request.problem.op).experts;
  return MmaPanel(layer.layout(), 1)
      .team_size(request.problem.inputs[Experts::kChoices].size * panels, request.device());
}

constexpr auto kRouteKernels = std::to_array<Kernel>({{"route", any_request, no_cost, make_route, {}, 64}});

constexpr auto kExpertsKernels = std::to_array<Kernel>({
    {"experts", any_request, experts_cost, make_experts, {kSharedDepth}, 128},
    {"experts.serial", any_request, experts_cost, make_experts, {kSerial}, 8},
    {"mma.experts",
     supports_mma_experts,
     mma_experts_cost,
     make_experts,
     {kTensorCores},
     kWarpLanes,
     kNoImages,
     best_mma_experts_group},
});

}  // namespace

bool is_experts_step(const Step& step) { return std::holds_alternative<Experts>(step.op) && step.weights; }

std::span<const Kernel> route_kernels() { return kRouteKernels; }
std::span<const Kernel> experts_kernels() { return kExpertsKernels; }

}  // namespace nybble::gpu
