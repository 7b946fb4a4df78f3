#include "grammar/json_tree.h"

#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "formats/json_parser.h"
#include "formats/text.h"

namespace nybble {
namespace {

constexpr int64_t kMostValues = 2'000'000;

// The library's own builder searches an object for each key that it adds.
class TreeBuilder {
 public:
  void add(const JsonEvent& event) {
    using Kind = JsonEvent::Kind;
    if (event.kind == Kind::key) {
      open_.back().keys.emplace_back(event.text);
      return;
    }
    if (event.kind == Kind::close) return close();
    if (++values_ > kMostValues) fail("it has more than {} values.", kMostValues);
    switch (event.kind) {
      case Kind::string: return put(event.text);
      case Kind::integer: return put(event.integer);
      case Kind::real: return put(real_of(event));
      case Kind::boolean: return put(event.integer != 0);
      case Kind::null: return put(nullptr);
      default: open_.push_back({.is_object = event.kind == Kind::open_object});
    }
  }

  JsonTree take() { return std::move(open_.front().values.front()); }

 private:
  struct Container {
    bool is_object = false;
    std::vector<std::string> keys = {};
    JsonTree::array_t values = {};
  };

  // A seed may need all 64 bits.
  static JsonTree real_of(const JsonEvent& event) {
    const std::optional<uint64_t> whole = parse_unsigned(event.text);
    return whole ? JsonTree(*whole) : JsonTree(event.real);
  }

  void put(JsonTree value) { open_.back().values.push_back(std::move(value)); }

  void close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    if (!done.is_object) return put(std::move(done.values));
    JsonTree::object_t members;
    members.reserve(done.keys.size());
    std::unordered_map<std::string_view, size_t> places;
    for (size_t index = 0; index < done.keys.size(); ++index) {
      const auto [place, is_new] = places.try_emplace(done.keys[index], members.size());
      if (is_new) members.emplace_back(done.keys[index], nullptr);
      (members.begin() + place->second)->second = std::move(done.values[index]);
    }
    put(std::move(members));
  }

  std::vector<Container> open_ = std::vector<Container>(1);
  int64_t values_ = 0;
};

}  // namespace

JsonTree read_json_tree(std::string_view text, std::string_view subject) {
  TreeBuilder builder;
  try {
    for_each_json_event(text, [&](const JsonEvent& event) { builder.add(event); });
  } catch (const Error& error) {
    // The parser speaks of files.
    std::string_view reason = error.what();
    if (reason.starts_with("the file is")) reason.remove_prefix(reason.find(": ") + 2);
    fail("{}: {}. Correct it.", subject, trimmed(reason.substr(0, reason.rfind(". ")), "."));
  }
  return builder.take();
}

std::string json_text(const JsonTree& value) { return value.dump(-1, ' ', false, JsonTree::error_handler_t::replace); }

std::string json_text(const JsonTree& value, std::string_view comma, std::string_view colon) {
  std::string text;
  bool is_in_string = false;
  bool is_escaped = false;
  for (const char byte : json_text(value)) {
    if (!is_in_string && (byte == ',' || byte == ':')) {
      text += byte == ',' ? comma : colon;
      continue;
    }
    text += byte;
    if (byte == '"' && !is_escaped) is_in_string = !is_in_string;
    is_escaped = byte == '\\' && !is_escaped;
  }
  return text;
}

std::string json_escaped(std::string_view bytes) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  std::string text;
  for (const char byte : bytes) {
    if (const size_t index = kEscaped.find(byte); index != std::string_view::npos) {
      text += {'\\', kLetters[index]};
    } else if (static_cast<uint8_t>(byte) < ' ') {
      text += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      text += byte;
    }
  }
  return text;
}

const JsonTree* member_in(const JsonTree& object, std::string_view key) {
  if (!object.is_object()) return nullptr;
  for (const auto& [name, value] : object.get_ref<const JsonTree::object_t&>()) {
    if (name == key) return &value;
  }
  return nullptr;
}

}  // namespace nybble
