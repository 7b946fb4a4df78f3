#pragma once

#include <memory>

#include "cpu/methods.h"

namespace nybble::cpu {

constexpr Abilities kAbilities = {.grids = true, .any_attention = true, .formulas = true, .blends = true};

std::unique_ptr<Backend> make_backend(const Target& target);

}  // namespace nybble::cpu
