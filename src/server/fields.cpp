#include "server/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace nybble::server {
namespace {

constexpr size_t kMostItems = 65536;

}  // namespace

void Field::refuse(std::string_view complaint) const {
  throw ApiError(400, fmt::format("{} {}", path_.empty() ? "the request" : "'" + path_ + "'", complaint), "", path_);
}

std::string Field::path_of(std::string_view key) const {
  return path_ + (path_.empty() ? "" : ".") + printable(key.substr(0, 60));
}

const std::string& Field::text() const {
  if (!is_text()) refuse("must be a string.");
  return value_->get_ref<const std::string&>();
}

const std::string& Field::one_of(Names words) const {
  if (std::ranges::count(words, text()) == 0)
    refuse(fmt::format("is '{}', which is not supported. Give one of: {}.", printable(text().substr(0, 60)),
                       fmt::join(words, ", ")));
  return text();
}

bool Field::flag() const {
  if (!value_->is_boolean()) refuse("must be true or false.");
  return *value_;
}

int64_t Field::integer(int64_t least, int64_t most) const {
  const double number = value_->is_number() ? value_->get<double>() : NAN;
  const bool is_whole = number == std::trunc(number) && std::abs(number) < 0x1p63;
  if (is_whole && value_->get<int64_t>() >= least && value_->get<int64_t>() <= most) return *value_;
  refuse(
      fmt::format("must be a whole number from {} {}.", least, most == INT64_MAX ? "up" : fmt::format("to {}", most)));
}

double Field::real(double least, double most) const {
  if (value_->is_number() && value_->get<double>() >= least && value_->get<double>() <= most) return *value_;
  refuse(fmt::format("must be a number from {} to {}.", least, most));
}

const JsonTree& Field::object() const {
  if (!value_->is_object()) refuse("must be a JSON object.");
  return *value_;
}

std::vector<Field> Field::items() const {
  if (!is_list()) refuse("must be a list.");
  if (value_->size() > kMostItems) refuse(fmt::format("has more than {} items. Send fewer.", kMostItems));
  std::vector<Field> fields;
  fields.reserve(value_->size());
  for (const JsonTree& item : *value_) fields.emplace_back(item, fmt::format("{}[{}]", path_, fields.size()));
  return fields;
}

std::vector<std::string> Field::texts() const {
  if (is_text()) return {text()};
  if (!is_list()) refuse("must be a string, or a list of them.");
  std::vector<std::string> all;
  for (const Field& item : items()) all.push_back(item.text());
  return all;
}

std::optional<Field> Field::find(std::string_view key) const {
  const JsonTree* const member = member_in(object(), key);
  if (member == nullptr || member->is_null()) return std::nullopt;
  asked_.emplace(key);
  return Field(*member, path_of(key));
}

Field Field::at(std::string_view key) const {
  std::optional<Field> member = find(key);
  if (!member) Field(*value_, path_of(key)).refuse("is missing.");
  return *std::move(member);
}

bool Field::flag_or(std::string_view key, bool fallback) const {
  const std::optional<Field> member = find(key);
  return member ? member->flag() : fallback;
}

std::string Field::text_or(std::string_view key, std::string fallback) const {
  if (const std::optional<Field> member = find(key)) fallback = member->text();
  return fallback;
}

void Field::require_default(std::string_view key, const JsonTree& only) const {
  if (const std::optional<Field> member = find(key); member && member->json() != only)
    member->refuse(fmt::format("is supported only as {}. Leave it out.", json_text(only)));
}

void Field::refuse_others(Names harmless) const {
  for (const auto& [key, value] : object().get_ref<const JsonTree::object_t&>()) {
    const bool is_empty =
        value.is_string() ? value.get_ref<const std::string&>().empty() : value.is_array() && value.empty();
    const bool is_off = value.is_null() || value == false || value == 0 || is_empty;
    if (!is_off && !asked_.contains(key) && std::ranges::count(harmless, key) == 0)
      Field(value, path_of(key)).refuse("is not supported. Leave it out.");
  }
}

}  // namespace nybble::server
