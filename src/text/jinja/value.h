// The Python values that a template sees.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/text.h"

namespace nybble::text::jinja {

class Dict;
class Object;

enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  long_integer,  // One past 64 bits, from JSON: it keeps its digits, but takes no part in arithmetic.
  string,
  markup,  // A string that went through `safe`, and so escapes HTML in what is added to it.
  list,
  tuple,
  range,
  dict_keys,
  dict_values,
  dict_items,
  generator,  // What `map` and `select` give: always true, without a length, and empty once it has been read.
  dict,
  object,
};

// Cheap to copy. Only objects and generators ever change, so threads may share a template's constants.
class Value {
 public:
  Value() = default;  // None.
  static Value undefined() { return {Kind::undefined, 0}; }
  static Value undefined(const Value& name);
  static Value boolean(bool value) { return {Kind::boolean, value ? 1 : 0}; }
  static Value integer(int64_t value) { return {Kind::integer, value}; }
  static Value real(double value);
  static Value string(Text text, Kind kind = Kind::string);
  static Value string(std::string_view text) { return string(Text(text)); }
  static Value sequence(std::vector<Value> items, Kind kind = Kind::list);
  static Value dict(Dict dict);
  // `depth` is that of the deepest value that the object owns.
  static Value object(std::shared_ptr<Object> object, int depth = 0);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integer() const { return is(Kind::integer) || is(Kind::boolean); }
  bool is_number() const { return is_integer() || is(Kind::real); }
  bool is_string() const { return is(Kind::string) || is(Kind::markup); }
  bool is_indexed() const { return kind_ >= Kind::list && kind_ <= Kind::range; }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_true() const;
  bool is_same(const Value& other) const;
  int depth() const { return depth_; }
  std::string_view type_name() const;

  // These throw if the value is of another kind.
  int64_t as_integer() const;
  double as_real() const;
  const Text& as_text() const;
  std::string_view view() const { return as_text().view(); }
  std::span<const Value> items() const;
  const Dict& as_dict() const;
  Object& as_object() const;

  std::string_view digits() const;   // Of a long integer.
  void consume(size_t count) const;  // Drops a generator's first items; does nothing to other kinds.

  void require_defined() const;
  // Throws "expected `what`, but found a list", or that the value is undefined.
  [[noreturn]] void refuse(std::string_view what) const;

 private:
  Value(Kind kind, int64_t bits) : kind_(kind), bits_(bits) {}
  Value(Kind kind, std::shared_ptr<void> contents, int depth);

  Kind kind_ = Kind::none;
  int depth_ = 0;  // Of nested containers. It is bounded, since destroying them recurses.
  int64_t bits_ = 0;
  std::shared_ptr<void> contents_;
};

using Values = std::vector<Value>;

// Keeps its keys in the order of insertion.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  size_t slot_of(const Value& key) const;

  std::vector<Entry> entries_;
  std::vector<uint32_t> slots_;  // A hash table of positions in `entries_` plus one, with 0 for a free slot.
  Lease lease_;
};

struct Arguments {
  Values positional;
  Dict named;
};

// A function, macro, namespace or loop.
class Object {
 public:
  Object() { lease_.resize(sizeof(Arguments)); }
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  virtual std::string_view type_name() const = 0;
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);
  // `self` is the value that holds this object.
  virtual std::optional<Value> attribute(const Value& self, const Value& name);

 private:
  Lease lease_;
};

// `depth` is that of the deepest value that `body` captures.
Value make_function(std::function<Value(const Arguments&)> body, int depth = 0);

}  // namespace nybble::text::jinja
