// Recipes for several steps at once. Their places count back from the last step.
#pragma once

#include <optional>
#include <span>

#include "gpu/methods.h"

namespace nybble::gpu {

constexpr size_t kMostJoinedLayers = 3;

// Neighbouring linear layers with the same x.
struct Join {
  // An RMS norm with a scale, just before them, whose result is that x and is not needed otherwise.
  const Problem* norm = nullptr;
  std::vector<const Problem*> layers;
  // There are two, and the first's result is needed only as the second's gate.
  bool is_gated = false;

  int steps_back(size_t layer) const { return static_cast<int>(layers.size() - 1 - layer); }
  Place of_norm(size_t input) const {
    return {.kind = Place::Kind::input, .index = static_cast<int>(input), .steps_back = steps_back(0) + 1};
  }
};

struct JoinedRecipe {
  std::string_view name;
  Recipe recipe;
};

// One launch for all, if there are few enough rows.
std::optional<JoinedRecipe> join_few_rows(const Join& join, const Target& target);

// The layers' own recipes in turn, if each starts by converting x in the same way. That is then done once, with the
// norm.
std::optional<Recipe> join_conversions(const Join& join, std::span<const Recipe* const> recipes, const Target& target);

}  // namespace nybble::gpu
