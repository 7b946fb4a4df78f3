#include "formats/model_source.h"

#include "base/output_guard.h"
#include "formats/companion_files.h"
#include "formats/safetensors.h"
#include "formats/saved_model.h"

namespace nybble {

Blob ModelSource::description() const {
  if (kept_description) return *kept_description;
  require_unchanged();
  return saved ? saved->description() : file;
}

bool is_model_file(const ModelSource& source, const std::filesystem::path& path) {
  if (source.downloads) return false;
  const bool is_folder = source.kind == ModelSource::Kind::hugging_face && !source.saved;
  const std::optional<Blob> file = is_folder ? source.open_beside(kWeightsFile) : source.file;
  std::error_code absent;
  return file && std::filesystem::equivalent(file->name, path, absent);
}

void check_against_output(const ModelSource& source) {
  if (!OutputGuard::is_active()) return;
  OutputGuard::check(source.file.name);
  if (!source.downloads) look_for_companion_files(source);
}

}  // namespace nybble
