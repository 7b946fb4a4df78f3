#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/mapped_file.h"
#include "formats/read_settings.h"

namespace nybble {

// A value in a JSON file, which it keeps alive. Every error is an Error that names the file and the place or key.
class Json {
 public:
  // Takes text as `as_utf8` does, and the NaN and Infinity that Python writes.
  static Json parse(const Blob& file);

  const std::string& file_name() const;

  bool is_null() const;
  bool is_boolean() const;
  bool is_number() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;
  // Null, false, 0 or empty.
  bool is_off() const;

  // T is bool, int64_t, double, std::string, or a std::vector of one of the last three. 3.0 counts as an integer.
  template <class T>
  T as() const;

  // A member of an object. A member that is null counts as absent, as it does to transformers.
  std::optional<Json> find(std::string_view key) const;
  Json at(std::string_view key) const;
  // Whether the key is there, even if it is null.
  bool has(std::string_view key) const;

  template <class T>
  T get(std::string_view key) const {
    return at(key).as<T>();
  }

  template <class T>
  T get_or(std::string_view key, T fallback) const {
    const std::optional<Json> member = find(key);
    return member ? member->as<T>() : std::move(fallback);
  }

  std::vector<Json> items() const;
  // Sorted by key.
  std::vector<std::pair<std::string, Json>> members() const;

  // The members of an object that `find`, `at` and `get` were never asked for, through any copy of this value, as paths
  // from the file's root. A null one counts as absent. `is_harmless` is given a member's own key.
  std::vector<std::string> unread(IsHarmless is_harmless) const;

  // Throws "config.json: 'depths[2]' is -1, but must be `expected`. ..."
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  struct Document;

  Json(std::shared_ptr<const Document> document, const nlohmann::json& value, std::string path);
  std::string path_of(std::string_view key) const;
  Json member(std::string_view key, const nlohmann::json& value) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string path_;  // From the root: "size.height".
};

}  // namespace nybble
