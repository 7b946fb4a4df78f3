// Experts on many rows, on CUDA: the choices are sorted by expert, and a linear layer's kernel multiplies them all in
// one launch. A row's tile is that kernel's rows.
#include "gpu/backend.h"
#include "gpu/kernels/experts_groups_params.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/matrix_operands.h"
#include "ir/indexing.h"

namespace nybble::gpu {
namespace {

ExpertsGroupsParams groups_params(const Request& request) {
  const Problem& problem = request.problem;
  const int64_t choices = problem.inputs[Experts::kChoices].size;
  const int64_t experts = std::get<Experts>(problem.op).experts;
  const int64_t tile_rows = request.tile[0];
  return {.choices = to_int(choices),
          .choices_per_row = to_int(problem.outputs[0].shape[1] / problem.inputs[Experts::kX].shape[1]),
          .experts = to_int(experts),
          .outputs = to_int(problem.outputs[0].shape.back()),
          .tile_rows = to_int(tile_rows),
          .tiles = to_int((choices + std::min(experts, choices) * (tile_rows - 1)) / tile_rows),
          .has_bias = problem.has_input(Experts::kBias)};
}

// Of all the slots by one expert's matrix.
std::optional<Recipe> slots_product(const Request& request, const ExpertsGroupsParams& params) {
  const int64_t slots = int64_t{params.tiles} * params.tile_rows;
  const auto rows_of = [slots](int64_t width) { return Operand{true, DType::float32, {slots, width}, slots * width}; };
  const Layer stack(request);
  const WeightFormat& format = stack.layout().format;
  if (stack.pieces().size() > 1 ||
      4 * slots * std::max(format.shape.channels, format.shape.rows) > request.device().largest_buffer)
    return std::nullopt;
  const Problem linear = {Conv{}, {rows_of(format.shape.channels)}, {rows_of(format.shape.rows)}, format};
  const Variant variant = {fmt::format("mma.{0}x{0}", params.tile_rows), kPlainGroup};
  const std::optional<Candidate> candidate = candidate_for(variant, method_named("conv"), linear, request.target);
  const std::optional<Recipe> recipe = candidate ? candidate->recipe(linear, request.target) : std::nullopt;
  return recipe && converts_whole_rows(*recipe) ? recipe : std::nullopt;
}

bool supports_groups(const Request& request) {
  const ExpertsGroupsParams params = groups_params(request);
  return request.device().capability > 0 && request.device().has_warps && params.experts <= MOST_SORTED_EXPERTS &&
         params.choices > 0 && slots_product(request, params).has_value();
}

// As a share of what it takes to go through the choices one by one. A tile takes about as long as one choice, and as
// another for each 32 of its rows.
double groups_cost(const Request& request) {
  const ExpertsGroupsParams params = groups_params(request);
  constexpr double kLaunchesInChoices = 40;
  const double rows_each = static_cast<double>(params.choices) / params.experts;
  const double tiles =
      std::min<double>(params.choices, params.experts * std::max(1.0, rows_each / params.tile_rows + 0.5));
  return (kLaunchesInChoices + tiles * (1 + params.tile_rows / 32.0)) / params.choices;
}

Recipe make_groups(const Request& request) {
  const ExpertsGroupsParams params = groups_params(request);
  const int64_t slots = int64_t{params.tiles} * params.tile_rows;
  Recipe recipe = slots_product(request, params).value();
  const auto add_words = [&](int64_t count) { return recipe.add_scratch(4 * count, request.device().alignment); };
  const Place slot_rows = add_words(slots);
  const Place choice_slots = add_words(params.choices);
  const Place tile_experts = add_words(params.tiles);
  const Place products = add_words(slots * params.outputs);
  const Place choices = Place::input(Experts::kChoices);

  Dispatch conversion = recipe.dispatches.front();
  conversion.source.constants["GATHERS"] = "1";
  conversion.buffers[kSourceRows] = slot_rows;
  Dispatch product = recipe.dispatches.back();
  product.source.constants["FOR_EXPERTS"] = "1";
  std::ranges::replace(product.buffers, Place::output(), products);
  product.buffers.push_back(tile_experts);
  recipe.dispatches = {{{"experts_sort", request.group_size},
                        params.experts,
                        {choices, slot_rows, choice_slots, tile_experts, {Place::Kind::fault}},
                        words_of(params),
                        4 * MOST_SORTED_EXPERTS + 8},
                       conversion,
                       product,
                       {{"experts_unsort", request.group_size, {{"RAGGED", flag(params.outputs % kQuad != 0)}}},
                        groups_for(params.choices * divide_up(params.outputs, kQuad), request),
                        {products, choices, choice_slots, Place::input(Experts::kBias), Place::output()},
                        words_of(params)}};
  recipe.explain_fault = [experts = params.experts](int64_t expert) { checked_row(expert, experts); };
  return recipe;
}

constexpr auto kExpertsGroupsKernels = std::to_array<Kernel>({
    {"mma.experts.64", supports_groups, groups_cost, make_groups, {64}, 512},
    {"mma.experts.128", supports_groups, groups_cost, make_groups, {128}, 512},
});

}  // namespace

std::span<const Kernel> experts_groups_kernels() { return kExpertsGroupsKernels; }

}  // namespace nybble::gpu
