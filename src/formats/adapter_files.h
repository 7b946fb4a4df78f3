// The files of a LoRA adapter.
#pragma once

#include <optional>
#include <string>

#include "formats/file_opener.h"

namespace nybble {

struct AdapterFiles {
  Blob weights;
  std::optional<Blob> config;  // PEFT's. A GGUF file has none.
};

// PEFT's pair of files, if `open` has the first. Errors name `place`.
std::optional<AdapterFiles> find_peft_adapter(const FileOpener& open, const std::string& place);

// `path` is a GGUF file, a PEFT folder or a file of one. Nothing if it is empty.
std::optional<AdapterFiles> open_adapter(const std::string& path);

}  // namespace nybble
