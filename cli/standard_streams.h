#pragma once

#include "commands.h"

namespace nybble::cli {

// Keeps a file that is opened later from becoming stdin, stdout or stderr. Using the first two still fails, and what
// goes to a closed stderr is dropped.
void occupy_closed_streams();

// Puts kStandardInput in place of each path that is "-". Only one may be.
void resolve_standard_input(Request& request);

}  // namespace nybble::cli
