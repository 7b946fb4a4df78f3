#pragma once

#include "compile/compile.h"

namespace nybble {

// Turns a rewritten graph into steps: gives each node to the first backend that can run it, and each value a buffer.
Program lower(Graph graph, const CompileSettings& settings);

}  // namespace nybble
