#include "answers/tools.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace nybble::answers {
namespace {

constexpr size_t kMostTools = 1024;
constexpr size_t kLongestToolName = 256;

bool can_be_spelled(std::string_view name) {
  const auto ends_name = [](char byte) {
    return static_cast<uint8_t>(byte) < ' ' || std::string_view("\"'\\<>(){}[]").find(byte) != std::string_view::npos;
  };
  return !name.empty() && name.size() <= kLongestToolName && std::ranges::none_of(name, ends_name);
}

}  // namespace

std::vector<Tool> tools_in(const JsonTree& descriptions) {
  if (descriptions.size() > kMostTools) fail("there are more than {} tools. Give fewer.", kMostTools);
  std::vector<Tool> tools;
  std::set<std::string> names;
  for (const JsonTree& description : descriptions) {
    const JsonTree* const wrapped = member_in(description, "function");
    const JsonTree& function = wrapped != nullptr ? *wrapped : description;
    const JsonTree* const name = member_in(function, "name");
    if (name == nullptr || !name->is_string()) continue;
    Tool& tool = tools.emplace_back(Tool{*name, {{"properties", JsonTree::object()}}});
    if (!can_be_spelled(tool.name))
      fail("a tool cannot be named '{:.60}'. Use letters, digits, _ and -.", printable(tool.name));
    if (!names.insert(tool.name).second) fail("two tools are named '{}'. Rename one.", tool.name);
    const JsonTree* const parameters = member_in(function, "parameters");
    if (parameters != nullptr && !parameters->empty()) tool.parameters = *parameters;
  }
  return tools;
}

}  // namespace nybble::answers
