#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/mapped_file.h"

namespace nybble {

// Opens one of a model's files by its relative path. Gives nullopt if there is none, and throws for any other failure.
using FileOpener = std::function<std::optional<Blob>(const std::string& relative_path)>;

// Maps the files in `folder`.
FileOpener folder_opener(std::filesystem::path folder);

// Whether `path` is relative and has no "..". A path that comes from a file or a server must pass this before use.
bool stays_in_folder(std::string_view path);

}  // namespace nybble
