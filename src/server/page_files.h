#pragma once

#include <span>
#include <string_view>

namespace nybble::server {

struct PageFile {
  std::string_view path;  // Within src/server.
  std::string_view text;
};

// The chat page, which the build embeds.
std::span<const PageFile> page_files();

}  // namespace nybble::server
