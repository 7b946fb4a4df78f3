#include <bit>

#include "gpu/kernels/narrow_params.h"
#include "gpu/recipes/joined.h"
#include "gpu/recipes/matrix_operands.h"

namespace nybble::gpu {
namespace {

void apply_norm_in(Dispatch& conversion, const Join& join) {
  conversion.source.constants["HAS_NORM"] = "1";
  conversion.buffers[kWideRows] = join.of_norm(Norm::kX);
  conversion.buffers[kGains] = join.of_norm(Norm::kScale);
  conversion.params[offsetof(NarrowParams, epsilon) / 4] =
      std::bit_cast<int32_t>(std::get<Norm>(join.norm->op).epsilon);
}

}  // namespace

std::optional<Recipe> join_conversions(const Join& join, std::span<const Recipe* const> recipes, const Target& target) {
  const Dispatch& shared = recipes.front()->dispatches.front();
  const auto can_share = [&](const Recipe* recipe) {
    const Dispatch& own = recipe->dispatches.front();
    return converts_whole_rows(*recipe) && own.source.constants.at("IS_PADDED") == "0" && own.source == shared.source &&
           own.params == shared.params;
  };
  if (!std::ranges::all_of(recipes, can_share)) return std::nullopt;

  Recipe joined = {.dispatches = {shared}, .rounding = recipes.front()->rounding};
  if (join.norm != nullptr) apply_norm_in(joined.dispatches.front(), join);
  // The later layers' own scratch follows the first's, which has the converted rows.
  const int64_t later_offset = round_up(recipes.front()->scratch_bytes, target.device.alignment);
  for (size_t layer = 0; layer < recipes.size(); ++layer) {
    const std::vector<Place>& converted = recipes[layer]->dispatches.front().buffers;
    const int64_t offset = layer == 0 ? 0 : later_offset;
    for (Dispatch dispatch : std::span(recipes[layer]->dispatches).subspan(1)) {
      for (Place& place : dispatch.buffers) {
        if (place == converted[kNarrowRows] || place == converted[kRowScales]) {
          place = shared.buffers[place == converted[kNarrowRows] ? kNarrowRows : kRowScales];
        } else if (place.kind == Place::Kind::scratch) {
          place.offset += offset;
        } else if (place.kind != Place::Kind::fault) {
          place.steps_back = join.steps_back(layer);
        }
      }
      joined.dispatches.push_back(std::move(dispatch));
    }
    joined.scratch_bytes = std::max(joined.scratch_bytes, offset + recipes[layer]->scratch_bytes);
  }
  return joined;
}

}  // namespace nybble::gpu
