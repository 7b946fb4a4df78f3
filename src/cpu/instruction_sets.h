#pragma once

#include "base/cpu_features.h"
#include "cpu/micro/routines.h"

namespace nybble::cpu {

// This CPU must be able to run `isa`.
Routines routines_for(Isa isa);

}  // namespace nybble::cpu
