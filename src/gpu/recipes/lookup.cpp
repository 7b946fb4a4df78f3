#include "gpu/kernels/lookup_params.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/layer.h"
#include "ir/indexing.h"

namespace nybble::gpu {
namespace {

Recipe make_lookup(const Request& request) {
  const Layer layer(request);
  const Operand& indices = request.problem.inputs[Lookup::kIndices];
  const WeightShape& table = layer.layout().format.shape;
  Constants constants = layer.weight_constants();
  constants["INDEX"] = indices.dtype == DType::int64 ? "int64" : "int";
  constants["Y"] = storage_of(request.problem.outputs[0].dtype);
  constants["RAGGED"] = flag(table.channels % kQuad != 0);

  Recipe recipe;
  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    const LookupParams params = {layer.params(piece), to_int(indices.size), to_int(table.channels)};
    recipe.dispatches.push_back(
        {Source{"lookup", request.group_size, constants},
         groups_for(indices.size * divide_up(table.channels, kQuad), request),
         {Place::input(Lookup::kIndices), layer.weights(piece), Place::output(), {Place::Kind::fault}},
         words_of(params)});
  }
  recipe.explain_fault = [rows = table.rows](int64_t index) { checked_row(index, rows); };
  return recipe;
}

constexpr auto kLookupKernels = std::to_array<Kernel>({
    {"lookup", any_request, no_cost, make_lookup, {}, 64, kWeightImages},
});

}  // namespace

bool is_lookup_step(const Step& step) {
  return std::holds_alternative<Lookup>(step.op) && step.weights && step.weights->shape.rows > 0;
}

std::span<const Kernel> lookup_kernels() { return kLookupKernels; }

}  // namespace nybble::gpu
