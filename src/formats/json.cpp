#include "formats/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "base/error.h"
#include "formats/json_parser.h"
#include "formats/sniff.h"
#include "formats/text.h"

namespace nybble {
namespace {

std::string summary_of(const nlohmann::json& value) {
  constexpr size_t kLongest = 60;
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

std::optional<int64_t> integer_of(const nlohmann::json& value) {
  if (value.is_number_unsigned() && !std::in_range<int64_t>(value.get<uint64_t>())) return std::nullopt;
  if (value.is_number_integer()) return value.get<int64_t>();
  if (!value.is_number_float()) return std::nullopt;
  const auto real = value.get<double>();
  if (real == std::trunc(real) && std::abs(real) <= 0x1p53) return static_cast<int64_t>(real);
  return std::nullopt;
}

}  // namespace

struct Json::Document {
  std::string name;
  nlohmann::json root;
  mutable ReadSettings read;
};

Json::Json(std::shared_ptr<const Document> document, const nlohmann::json& value, std::string path)
    : document_(std::move(document)), value_(&value), path_(std::move(path)) {}

Json Json::parse(const Blob& file) {
  refuse_placeholder(file);
  const auto document = std::make_shared<Document>();
  document->name = file.name;
  document->root = in_context(file.name, [&] { return parse_json_tree(as_utf8(file.text())); });
  return {document, document->root, ""};
}

const std::string& Json::file_name() const { return document_->name; }

bool Json::is_null() const { return value_->is_null(); }
bool Json::is_boolean() const { return value_->is_boolean(); }
bool Json::is_number() const { return value_->is_number(); }
bool Json::is_string() const { return value_->is_string(); }
bool Json::is_array() const { return value_->is_array(); }
bool Json::is_object() const { return value_->is_object(); }

template <class T>
T Json::as() const {
  if constexpr (std::is_same_v<T, bool>) {
    if (!value_->is_boolean()) refuse("true or false");
    return value_->get<bool>();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    const std::optional<int64_t> integer = integer_of(*value_);
    if (!integer) refuse("an integer");
    return *integer;
  } else if constexpr (std::is_same_v<T, double>) {
    if (!is_number()) refuse("a number");
    return value_->get<double>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (!is_string()) refuse("a string");
    return value_->get<std::string>();
  } else {
    T values;
    for (const Json& item : items()) values.push_back(item.as<typename T::value_type>());
    return values;
  }
}

template bool Json::as() const;
template int64_t Json::as() const;
template double Json::as() const;
template std::string Json::as() const;
template std::vector<int64_t> Json::as() const;
template std::vector<double> Json::as() const;
template std::vector<std::string> Json::as() const;

bool Json::is_off() const {
  if (is_boolean()) return !as<bool>();
  if (is_number()) return as<double>() == 0;
  return is_string() ? as<std::string>().empty() : value_->empty();
}

std::string Json::path_of(std::string_view key) const {
  return path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
}

Json Json::member(std::string_view key, const nlohmann::json& value) const { return {document_, value, path_of(key)}; }

std::optional<Json> Json::find(std::string_view key) const {
  if (!is_object()) refuse("an object");
  const auto found = value_->find(std::string(key));
  if (found == value_->end() || found->is_null()) return std::nullopt;
  Json value = member(key, *found);
  document_->read.add(value.path_);
  return value;
}

bool Json::has(std::string_view key) const {
  if (!is_object()) refuse("an object");
  return value_->contains(std::string(key));
}

Json Json::at(std::string_view key) const {
  if (std::optional<Json> found = find(key)) return *std::move(found);
  fail("{}: '{}' is missing. Add it, or download the file again.", document_->name, printable(path_of(key)));
}

std::vector<Json> Json::items() const {
  if (!is_array()) refuse("a list");
  std::vector<Json> result;
  result.reserve(value_->size());
  for (const nlohmann::json& item : *value_)
    result.push_back({document_, item, fmt::format("{}[{}]", path_, result.size())});
  return result;
}

std::vector<std::pair<std::string, Json>> Json::members() const {
  if (!is_object()) refuse("an object");
  std::vector<std::pair<std::string, Json>> result;
  result.reserve(value_->size());
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>())
    result.emplace_back(key, member(key, value));
  return result;
}

std::vector<std::string> Json::unread(IsHarmless is_harmless) const {
  std::vector<std::string> present;
  for (const auto& [key, value] : members()) {
    if (!value.is_null()) present.push_back(value.path_);
  }
  const size_t key_start = path_of("").size();
  return document_->read.unread(std::move(present),
                                [&](std::string_view path) { return is_harmless(path.substr(key_start)); });
}

void Json::refuse(std::string_view expected) const {
  const std::string subject = path_.empty() ? "its content" : fmt::format("'{}'", printable(path_));
  fail("{}: {} is {}, but must be {}. Correct it, or download the file again.", document_->name, subject,
       summary_of(*value_), expected);
}

}  // namespace nybble
