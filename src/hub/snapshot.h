#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"

namespace nybble {

// Whether a commit can be taken to lack `path`, when the hub cannot be asked and all that is known is what another
// program cached of it: the files in `cached`, and those at the root that it found absent.
bool is_evidently_absent(const std::string& path, const std::vector<std::string>& cached,
                         FunctionRef<bool(const std::string&)> is_known_absent);

}  // namespace nybble
