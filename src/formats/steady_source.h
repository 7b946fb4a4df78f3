// A model reads parts of its source long after its load: a tokenizer on first use, or every weight again when a run
// first gives an optional input. These keep a change to the files from crashing it or mixing two models.
#pragma once

#include "formats/model_source.h"

namespace nybble {

// A small file is cheaper to copy than to watch. A large one is given back as it is.
Blob copied_if_small(const Blob& file);

// Each file of the result is what it was when it was first asked for, or else is refused.
ModelSource watched_for_changes(ModelSource source);

// The result has its own copy of what a tokenizer, a chat template and other settings are read from: a GGUF file's
// metadata, or the companion files. Those on the hub are left to be downloaded on first use.
ModelSource with_settings_in_memory(ModelSource source);

}  // namespace nybble
