#pragma once

#include <string_view>

#include "base/mapped_file.h"

namespace nybble {

// The hub's etag is a large file's SHA-256, and another's hash as a git blob. One of any other form, which a mirror may
// give, says nothing of the content and so matches every file.
bool matches_etag(const Blob& file, std::string_view etag);

}  // namespace nybble
