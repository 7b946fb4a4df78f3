#include "grammar/schema_reader.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "formats/text.h"
#include "grammar/char_automaton.h"
#include "grammar/schema_keywords.h"

namespace nybble::grammar {
namespace {

constexpr int kDeepestCombination = 64;

Types type_named(const std::string& name) {
  static constexpr std::pair<std::string_view, Types> kNames[] = {
      {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kInteger | kFraction},
      {"string", kString}, {"array", kArray},     {"object", kObject}};
  for (const auto& [known, types] : kNames) {
    if (known == name) return types;
  }
  fail("there is no type '{:.60}'. Use null, boolean, integer, number, string, array or object.", printable(name));
}

Types own_types(const JsonTree& schema) {
  const JsonTree* const names = member_in(schema, "type");
  if (names == nullptr) return kAnyType;
  Types types = schema.value("nullable", false) ? kNull : 0;
  for (const JsonTree& name : *names) types |= type_named(name);
  return types;
}

int64_t count_in(const JsonTree& value) { return static_cast<int64_t>(std::min(value.get<double>(), 0x1p62)); }

// Equal values have the same text, whatever their keys' order and however their numbers are written.
std::string canonical_text(const JsonTree& value) {
  if (value.is_number_float() && type_of(value) == kInteger) return fmt::format("{:.0f}", value.get<double>() + 0.0);
  if (!value.is_structured()) return json_text(value);
  std::set<std::string> members;
  for (const auto& [key, item] : value.items()) members.insert(json_text(key) + canonical_text(item));
  std::string text = value.is_object() ? "{" : "[";
  for (const std::string& member : members) text += member + ',';
  return text + ']';
}

// The list of schemas for the first items, and the keyword for the rest.
std::pair<const JsonTree*, std::string_view> item_schemas(const JsonTree& schema) {
  const JsonTree* const items = member_in(schema, "items");
  if (items != nullptr && items->is_array()) return {items, "additionalItems"};
  return {member_in(schema, "prefixItems"), "items"};
}

std::string unescaped_pointer_step(std::string_view step) {
  std::string key = percent_decoded(step);
  for (size_t at = key.find('~'); at != std::string::npos && at + 1 < key.size(); at = key.find('~', at + 1))
    key.replace(at, 2, key[at + 1] == '1' ? "/" : "~");
  return key;
}

}  // namespace

Types type_of(const JsonTree& value) {
  if (value.is_number()) return value.get<double>() == std::trunc(value.get<double>()) ? kInteger : kFraction;
  return type_named(value.type_name());
}

std::vector<const JsonTree*> Alternative::values_of(std::string_view keyword) const {
  std::vector<const JsonTree*> values;
  for (const JsonTree* part : parts) {
    if (const JsonTree* value = member_in(*part, keyword)) values.push_back(value);
  }
  return values;
}

int64_t Alternative::least(std::string_view keyword) const {
  int64_t count = 0;
  for (const JsonTree* value : values_of(keyword)) count = std::max(count, count_in(*value));
  return count;
}

int64_t Alternative::most(std::string_view keyword) const {
  int64_t count = kUnbounded;
  for (const JsonTree* value : values_of(keyword)) count = std::min(count, count_in(*value));
  return count;
}

std::optional<std::vector<const JsonTree*>> Alternative::listed_values(Budget& budget) const {
  std::optional<std::vector<const JsonTree*>> kept;
  const auto keep_among = [&](std::span<const JsonTree> values) {
    std::set<std::string> texts;
    for (const JsonTree& value : values) budget.spend(1 + std::ssize(*texts.insert(canonical_text(value)).first) / 8);
    if (!kept) {
      kept.emplace();
      for (const JsonTree& value : values) kept->push_back(&value);
    }
    budget.spend(std::ssize(*kept));
    std::erase_if(*kept, [&](const JsonTree* value) {
      return (type_of(*value) & types) == 0 || !texts.contains(canonical_text(*value));
    });
  };
  for (const JsonTree* value : values_of("const")) keep_among({value, 1});
  for (const JsonTree* list : values_of("enum")) keep_among(list->get_ref<const JsonTree::array_t&>());
  return kept;
}

std::vector<std::string> Alternative::required() const {
  std::vector<std::string> names;
  for (const JsonTree* list : values_of("required")) names.insert(names.end(), list->begin(), list->end());
  return names;
}

Schemas Alternative::of_property(std::string_view key, Budget& budget) const {
  Schemas schemas;
  for (const JsonTree* part : parts) {
    const JsonTree* const properties = member_in(*part, "properties");
    budget.spend(1 + static_cast<int64_t>(part->size() + (properties != nullptr ? properties->size() : 0)) / 16);
    const JsonTree* schema = properties != nullptr ? member_in(*properties, key) : nullptr;
    if (schema == nullptr) schema = member_in(*part, "additionalProperties");
    if (schema != nullptr) schemas.push_back(schema);
  }
  return schemas;
}

Schemas Alternative::of_item(int64_t index) const {
  Schemas schemas;
  for (const JsonTree* part : parts) {
    const auto [prefix, keyword] = item_schemas(*part);
    const bool is_in_prefix = prefix != nullptr && std::cmp_less(index, prefix->size());
    if (const JsonTree* schema = is_in_prefix ? &(*prefix)[index] : member_in(*part, keyword))
      schemas.push_back(schema);
  }
  return schemas;
}

int64_t Alternative::prefix_length() const {
  size_t length = 0;
  for (const JsonTree* part : parts) {
    if (const JsonTree* prefix = item_schemas(*part).first) length = std::max(length, prefix->size());
  }
  return static_cast<int64_t>(length);
}

std::vector<Alternative> SchemaReader::alternatives(const Schemas& schemas) {
  Alternatives all(1);
  for (const JsonTree* schema : schemas) all = combined(all, expanded(*schema, 0));
  return all;
}

SchemaReader::Alternatives SchemaReader::combined(const Alternatives& first, const Alternatives& second) {
  Alternatives both;
  for (const Alternative& ours : first) {
    for (const Alternative& theirs : second) {
      budget_.spend(4 + (1 + std::ssize(ours.parts)) * (1 + std::ssize(theirs.parts)));
      if ((ours.types & theirs.types) == 0) continue;
      Alternative& joined = both.emplace_back(ours);
      joined.types &= theirs.types;
      for (const JsonTree* part : theirs.parts) {
        budget_.spend(static_cast<int64_t>(part->size()));
        if (std::ranges::count(ours.parts, part) == 0) joined.parts.push_back(part);
      }
    }
  }
  return both;
}

const SchemaReader::Alternatives& SchemaReader::expanded(const JsonTree& schema, int depth) {
  if (const auto known = expansions_.find(&schema); known != expansions_.end()) return known->second;
  if (depth > kDeepestCombination)
    fail("a $ref leads back to itself with no object or list between, or they nest too deep. Correct it.");
  if (schema.is_boolean()) return expansions_[&schema] = Alternatives(schema.get<bool>() ? 1 : 0);
  if (!schema.is_object()) fail("a schema must be an object, true or false. Correct it.");
  check_keywords(schema, ignores_unknown_);

  Alternatives all = {{{&schema}, own_types(schema)}};
  if (const JsonTree* reference = member_in(schema, "$ref"))
    all = combined(all, expanded(target_of(*reference), depth + 1));
  if (const JsonTree* parts = member_in(schema, "allOf")) {
    for (const JsonTree& part : *parts) all = combined(all, expanded(part, depth + 1));
  }
  if (const JsonTree* branches = member_in(schema, "anyOf")) {
    Alternatives any;
    for (const JsonTree& branch : *branches)
      std::ranges::move(combined(all, expanded(branch, depth + 1)), std::back_inserter(any));
    all = std::move(any);
  }
  if (member_in(schema, "oneOf") != nullptr) all = with_one_of(all, schema, depth + 1);
  return expansions_[&schema] = std::move(all);
}

// It is the same as anyOf where no value can fit two branches.
SchemaReader::Alternatives SchemaReader::with_one_of(const Alternatives& rest, const JsonTree& schema, int depth) {
  Alternatives common = rest;
  const JsonTree* const discriminator = member_in(schema, "discriminator");
  if (const JsonTree* name = discriminator != nullptr ? member_in(*discriminator, "propertyName") : nullptr) {
    implied_.push_back({{"required", JsonTree::array({*name})}});
    common = combined(common, expanded(implied_.back(), depth));
  }
  Alternatives all;
  for (const JsonTree& branch : schema.at("oneOf")) {
    Alternatives own = combined(common, expanded(branch, depth));
    const auto is_apart = [&](const Alternative& ours) {
      return std::ranges::all_of(all, [&](const Alternative& earlier) { return are_disjoint(ours, earlier); });
    };
    if (!std::ranges::all_of(own, is_apart))
      fail("'oneOf' is supported only where its branches differ in type, or in a required constant. Use 'anyOf'.");
    std::ranges::move(own, std::back_inserter(all));
  }
  return all;
}

bool SchemaReader::are_disjoint(const Alternative& first, const Alternative& second) {
  const Alternatives both = combined({first}, {second});
  if (both.empty()) return true;
  if (const auto values = both.front().listed_values(budget_)) return values->empty();
  if (both.front().types != kObject) return false;
  const std::vector<std::string> required = both.front().required();
  budget_.spend(std::ssize(required));
  return std::ranges::any_of(required, [&](const std::string& key) {
    // Only the keywords that stand right there count, since a $ref may lead to the schema that is being read.
    Alternative property;
    for (const JsonTree* schema : both.front().of_property(key, budget_)) {
      if (*schema == false) return true;
      if (!schema->is_object()) continue;
      for (const JsonTree& value : *schema) budget_.spend(static_cast<int64_t>(value.size()) / 4);
      check_keywords(*schema, ignores_unknown_);
      property.parts.push_back(schema);
      property.types &= own_types(*schema);
    }
    const auto values = property.listed_values(budget_);
    return property.types == 0 || (values && values->empty());
  });
}

const JsonTree& SchemaReader::target_of(const std::string& reference) {
  if (reference != "#" && !reference.starts_with("#/"))
    fail("the $ref '{:.100}' is not supported. Point into the schema itself, as in #/$defs/Name.",
         printable(reference));
  const JsonTree* target = &root_;
  for (std::string_view rest = std::string_view(reference).substr(1); !rest.empty();) {
    const size_t end = std::min(rest.find('/', 1), rest.size());
    const std::string key = unescaped_pointer_step(rest.substr(1, end - 1));
    rest.remove_prefix(end);
    budget_.spend(1 + static_cast<int64_t>(target->size()) / 16);
    const uint64_t index = parse_unsigned(key).value_or(UINT64_MAX);
    target = target->is_array() && index < target->size() ? &(*target)[index] : member_in(*target, key);
    if (target == nullptr) fail("the $ref '{:.100}' points to nothing. Correct it.", printable(reference));
  }
  return *target;
}

}  // namespace nybble::grammar
