#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "grammar/budget.h"
#include "grammar/json_tree.h"

namespace nybble::grammar {

// Schemas that must all hold. None means any value.
using Schemas = std::vector<const JsonTree*>;

// A set of JSON's types. A number is an integer or a fraction.
using Types = uint8_t;
constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32, kObject = 64;
constexpr Types kAnyType = 127;

Types type_of(const JsonTree& value);

// One way to satisfy a schema: schemas whose $ref, allOf, anyOf and oneOf are settled, so that only their other
// keywords count.
struct Alternative {
  Schemas parts = {};
  Types types = kAnyType;

  std::vector<const JsonTree*> values_of(std::string_view keyword) const;
  // The tightest of the counts that a keyword such as minItems gives.
  int64_t least(std::string_view keyword) const;
  int64_t most(std::string_view keyword) const;
  // What enum and const leave, if there is either.
  std::optional<std::vector<const JsonTree*>> listed_values(Budget& budget) const;
  std::vector<std::string> required() const;
  Schemas of_property(std::string_view key, Budget& budget) const;
  Schemas of_item(int64_t index) const;
  // How many items have a schema of their own.
  int64_t prefix_length() const;
};

// Resolves one document's references and combinations. It refuses a keyword that nybble cannot enforce, or whose value
// has the wrong type, so that the rest of the code need not check.
class SchemaReader {
 public:
  // A word that JSON Schema does not define has no effect there. Unless `ignores_unknown`, it is taken for a slip.
  SchemaReader(const JsonTree& root, bool ignores_unknown, Budget& budget)
      : root_(root), ignores_unknown_(ignores_unknown), budget_(budget) {}

  const JsonTree& root() const { return root_; }
  std::vector<Alternative> alternatives(const Schemas& schemas);

 private:
  using Alternatives = std::vector<Alternative>;

  const Alternatives& expanded(const JsonTree& schema, int depth);
  Alternatives combined(const Alternatives& first, const Alternatives& second);
  Alternatives with_one_of(const Alternatives& rest, const JsonTree& schema, int depth);
  bool are_disjoint(const Alternative& first, const Alternative& second);
  const JsonTree& target_of(const std::string& reference);

  const JsonTree& root_;
  bool ignores_unknown_;
  Budget& budget_;
  std::map<const JsonTree*, Alternatives> expansions_;
  std::deque<JsonTree> implied_;
};

}  // namespace nybble::grammar
