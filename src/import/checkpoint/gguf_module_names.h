#pragma once

#include <string>
#include <string_view>

#include "import/checkpoint/checkpoint.h"

namespace nybble::families {

// GGUF's name for a module that transformers calls `path`, less the model's prefix: "blk.3.attn_q" for
// "layers.3.self_attn.q_proj". A part that it has no name for stays as it is.
std::string gguf_module_name(std::string_view path, const Checkpoint& checkpoint);

}  // namespace nybble::families
