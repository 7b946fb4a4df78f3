#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "grammar/json_tree.h"

namespace nybble::answers {

struct Tool {
  std::string name;
  JsonTree parameters;  // A JSON Schema.
};

// From a JSON list of descriptions, with or without OpenAI's "function" around each. One with no name cannot be called.
std::vector<Tool> tools_in(const JsonTree& descriptions);

}  // namespace nybble::answers
