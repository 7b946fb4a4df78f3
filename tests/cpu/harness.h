// The CPU's `for_each_method` checks each method of each instruction set. Before that, it runs each of the method's
// kernels at several thread counts, and in place where the method allows, and expects identical bits of them all.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "conformance/cases.h"
#include "cpu/methods.h"

namespace nybble::test {

// The instruction sets that this CPU runs, and emulations of the AVX-512 ones that it does not.
const std::vector<cpu::Routines>& all_routines();

// "method/kernel/isa" for every kernel that for_each_method has run.
const std::set<std::string>& kernels_run();

}  // namespace nybble::test
