// From what a user calls a model to its files.
#pragma once

#include <string>

#include "formats/model_source.h"
#include "hub/download_progress.h"

namespace nybble {

struct SourceOptions {
  bool bare_hub_names = false;  // Whether owner/name may go online without "hf:" in front.
  DownloadProgress progress;
  WaitNotice on_wait;
  bool needs_weights = true;  // Otherwise a folder or repository with only a tokenizer will do, or its tokenizer.json.
  // For a source that is still read after the load: see with_settings_in_memory.
  bool keeps_settings = false;
};

// Resolves a file, a folder or [hf:]owner/name[@revision][:file]; a local path wins. HubName::parse_explicit gives the
// other spellings. Errors name the model.
ModelSource open_model_source(const std::string& spec, const SourceOptions& options = {});

// Whether `spec` is an owner/name that SourceOptions::bare_hub_names would take online.
bool is_bare_hub_name(const std::string& spec);

}  // namespace nybble
