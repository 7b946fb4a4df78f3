// A Conv whose weights are an input: they are packed into scratch, for the likeliest of the ordinary kernels.
#include <algorithm>

#include "gpu/backend.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/pack_floats.h"

namespace nybble::gpu {
namespace {

Problem with_packed_input(const Problem& problem) {
  const Operand& weights = problem.inputs[Conv::kWeights];
  Problem packed = problem;
  packed.weights = WeightFormat{{weights.shape[0], weights.span_size(2, weights.shape.size()), weights.shape[1]}};
  return packed;
}

// The request's work-group is the largest allowed. What a kernel derives from weights would go stale, and scratch
// cannot be an image of words.
std::optional<Recipe> ordinary_recipe(const Request& request, const Problem& packed) {
  if (WeightLayout(packed.weights.value(), group_count(packed.op)).bytes() > request.device().largest_buffer)
    return std::nullopt;
  for (Candidate candidate : ranked_candidates(method_named("conv"), packed, request.target)) {
    candidate.group_size = std::min(candidate.group_size, request.group_size);
    candidate.images &= kActivationImages;
    std::optional<Recipe> recipe = candidate.recipe(packed, request.target);
    if (recipe && recipe->derived.bytes == 0) return recipe;
  }
  return std::nullopt;
}

bool has_ordinary_recipe(const Request& request) {
  return ordinary_recipe(request, with_packed_input(request.problem)).has_value();
}

Recipe make_input_weights(const Request& request) {
  const Problem packed = with_packed_input(request.problem);
  const WeightLayout layout(packed.weights.value(), group_count(packed.op));
  Recipe recipe = ordinary_recipe(request, packed).value();
  const Place panels = recipe.add_scratch(layout.bytes(), request.device().alignment);
  for (Dispatch& dispatch : recipe.dispatches) {
    std::ranges::replace_if(
        dispatch.buffers, [](const Place& place) { return place.kind == Place::Kind::weights; }, panels);
  }
  recipe.dispatches.insert(recipe.dispatches.begin(), {pack_floats_source(DType::float32, request.group_size),
                                                       groups_for(layout.bytes() / 4, request),
                                                       {Place::input(Conv::kWeights), panels},
                                                       words_of(pack_params(layout))});
  return recipe;
}

constexpr auto kInputWeightsKernels = std::to_array<Kernel>({
    {"conv.input_weights", has_ordinary_recipe, no_cost, make_input_weights, {}, 256},
});

}  // namespace

bool has_input_weights(const Step& step) {
  return std::holds_alternative<Conv>(step.op) && !step.weights && step.writes[0].type.dtype == DType::float32;
}

std::span<const Kernel> input_weights_kernels() { return kInputWeightsKernels; }

}  // namespace nybble::gpu
