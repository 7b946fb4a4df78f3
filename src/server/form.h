// multipart/form-data, as RFC 7578 has it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/mapped_file.h"
#include "grammar/json_tree.h"

namespace nybble::server {

struct Form {
  // Strings. Those whose names end in [] are lists of them, without that.
  JsonTree fields = JsonTree::object();
  std::optional<Blob> file = {};  // The part named "file", under the name that the client gave it.
};

Form read_form(std::string_view content_type, std::string body);

}  // namespace nybble::server
