// Filters, tests, methods and global functions, each a row in a table.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/value.h"

namespace nybble::text::jinja {

class Given;

struct Builtin {
  std::string_view name;
  // Names with spaces between, and "?" after one that may be left out. "*" takes anything.
  std::string_view parameters;
  // `self` is what is filtered or tested, or the owner of a method.
  Value (*run)(const Value& self, const Given& given);
};

// A call's arguments, by their position among a builtin's parameters. One that was left out reads as none.
class Given {
 public:
  Given(const Builtin& builtin, const Arguments& arguments);

  bool has(size_t position) const { return values_[position] != nullptr; }
  const Value& operator[](size_t position) const { return has(position) ? *values_[position] : none_; }
  int64_t integer_or(size_t position, int64_t fallback) const;
  const Arguments& all() const { return arguments_; }

 private:
  const Arguments& arguments_;
  std::array<const Value*, 4> values_{};
  Value none_;
};

Value run_builtin(const Builtin& builtin, const Value& self, const Arguments& arguments);
Value bind_builtin(const Builtin& builtin, const Value& self);
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

// These throw for a name that is not known.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);

std::span<const Builtin> sequence_filters();
std::optional<Value> find_method(const Value& self, std::string_view name);
std::optional<Value> find_global(std::string_view name);

// What Python's dict() makes of the arguments.
Dict dict_from(const Arguments& arguments);
// A stable sort, with one key for each item.
Values sorted_by(const Values& items, const Values& keys, bool descending);

}  // namespace nybble::text::jinja
