// What becomes of the keys of config.json and of a GGUF file that no architecture read. Call these after the import.
#pragma once

#include "formats/gguf.h"
#include "formats/json.h"

namespace nybble {

// Whether a key's name has a word such as "rope", "norm" or "multiplier". Anyone may add labels to a model's files, so
// among those, only such a key counts as one that may shape the arithmetic.
bool speaks_of_arithmetic(std::string_view key);

// Refuses those that may change the result. RoPE's groups may hold known keys only.
void refuse_unread_config(const Json& config);

// The same for a GGUF file, where the architecture's own namespace may hold known keys only.
void refuse_unread_metadata(const Gguf& gguf);

}  // namespace nybble
