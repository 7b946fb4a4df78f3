// Reads a model's settings for generating. `tolerates_unknown` is as tolerates_unknown_settings gives it.
#pragma once

#include "formats/file_opener.h"
#include "formats/gguf.h"
#include "generate/generation_config.h"

namespace nybble::generate {

// As transformers does: from generation_config.json, or without one from the same keys in config.json.
GenerationConfig generation_config_in(const FileOpener& open_config, bool tolerates_unknown);

// From general.sampling.* and the suppressed tokens.
GenerationConfig generation_config_in(const Gguf& gguf, bool tolerates_unknown);

}  // namespace nybble::generate
