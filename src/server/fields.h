#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "server/api_error.h"

namespace nybble::server {

// A value in a request, which must outlive it. It notes which of its members were asked for, so that the others can be
// refused. Every error is a 400 that names the field. A member that is null counts as absent.
class Field {
 public:
  using Names = std::initializer_list<std::string_view>;

  Field(const JsonTree& value, std::string path) : value_(&value), path_(std::move(path)) {}

  const JsonTree& json() const { return *value_; }
  bool is_text() const { return value_->is_string(); }
  bool is_list() const { return value_->is_array(); }

  const std::string& text() const;
  const std::string& one_of(Names words) const;
  bool flag() const;
  int64_t integer(int64_t least, int64_t most = INT64_MAX) const;
  double real(double least, double most) const;
  const JsonTree& object() const;
  std::vector<Field> items() const;
  // One text counts as a list of one.
  std::vector<std::string> texts() const;

  std::optional<Field> find(std::string_view key) const;
  Field at(std::string_view key) const;
  bool flag_or(std::string_view key, bool fallback) const;
  std::string text_or(std::string_view key, std::string fallback) const;
  // For a member of which only the default is supported.
  void require_default(std::string_view key, const JsonTree& only) const;
  // Refuses any member that was not asked for, unless it is `harmless` or off: false, 0 or empty.
  void refuse_others(Names harmless = {}) const;

  // Throws "'messages[2].role' `complaint`".
  [[noreturn]] void refuse(std::string_view complaint) const;

 private:
  std::string path_of(std::string_view key) const;

  const JsonTree* value_;
  std::string path_;
  mutable std::set<std::string, std::less<>> asked_;
};

}  // namespace nybble::server
