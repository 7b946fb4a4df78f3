// From a model's source to its program: out of the cache if it is there, and otherwise into it.
#pragma once

#include <set>
#include <string>

#include "compile/compile.h"
#include "formats/model_source.h"
#include "plan/serialize.h"
#include "runtime/cache.h"

namespace nybble::runtime {

struct Loaded {
  CompiledModel model;
  CacheOutcome cache;
};

// The result refers to none of the source's files.
// `overridden_inputs` are the optional inputs that become real ones. Errors name the model, and none is the cache's.
Loaded load_compiled(const ModelSource& source, const std::set<std::string>& overridden_inputs,
                     const CompileSettings& settings, const Cache& cache);

// The compiler need not keep the weights of such a program, since it never runs.
bool is_over_memory_limit(const Program& program, const Options& options);

// Unless NYBBLE_REWRITES is "off", which tells a faulty rewrite from a faulty kernel.
bool rewrites_are_on();

// The options that decide a model's quantised weights, each with a space after it.
std::string quantization_flags(const Options& options);

}  // namespace nybble::runtime
