#pragma once

#include <map>
#include <string>

#include "formats/model_source.h"

namespace nybble {

// The files beside a model that say how to use it, by path: its configuration, tokenizer, chat templates, and settings
// for generating, embedding and preparing images. A GGUF file has all that inside it, and so has none.
std::map<std::string, Blob> read_companion_files(const ModelSource& source, bool may_take_images);

}  // namespace nybble
