#include "formats/file_opener.h"

#include <algorithm>
#include <system_error>
#include <utility>

namespace nybble {

namespace fs = std::filesystem;

FileOpener folder_opener(fs::path folder) {
  // Files are opened later, perhaps after the working directory has changed.
  std::error_code no_working_directory;
  fs::path anchor = fs::current_path(no_working_directory);
  return [anchor = std::move(anchor), folder = std::move(folder)](const std::string& name) -> std::optional<Blob> {
    const fs::path path = anchor / folder / name;
    std::error_code left_to_map_file;
    if (fs::status(path, left_to_map_file).type() == fs::file_type::not_found) return std::nullopt;
    Blob file = map_file(path);
    file.name = (folder / name).string();
    return file;
  };
}

bool stays_in_folder(std::string_view path) {
  if (path.empty() || path.find('\0') != std::string_view::npos) return false;
  const fs::path parts(path);
  return !parts.has_root_path() && std::find(parts.begin(), parts.end(), "..") == parts.end();
}

}  // namespace nybble
