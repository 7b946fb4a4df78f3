#pragma once

#include <memory>
#include <vector>

#include "base/function_ref.h"
#include "measure/samples.h"
#include "runtime/model.h"

namespace nybble {

// Text that a language model writes itself, the same each time. It needs no tokenizer. `progress` is told the share
// that is done.
std::vector<Sample> generate_samples(const std::shared_ptr<const runtime::Model>& model, int64_t tokens,
                                     FunctionRef<void(double)> progress);

}  // namespace nybble
