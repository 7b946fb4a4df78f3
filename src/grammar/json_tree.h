// JSON whose objects keep the order of their keys, as schemas, tools and requests need.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace nybble {

using JsonTree = nlohmann::ordered_json;

// In linear time. A repeated key has its last value. It refuses more than two million values. `subject` starts each
// error.
JsonTree read_json_tree(std::string_view text, std::string_view subject);

// Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const JsonTree& value);
// The same with other separators, such as Python's ", " and ": ".
std::string json_text(const JsonTree& value, std::string_view comma, std::string_view colon);
// What stands between the quotes of a JSON string. Bytes past ASCII stay as they are.
std::string json_escaped(std::string_view bytes);

// Null if `object` is none, or lacks the key.
const JsonTree* member_in(const JsonTree& object, std::string_view key);

}  // namespace nybble
