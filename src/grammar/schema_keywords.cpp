#include "grammar/schema_keywords.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "formats/read_settings.h"

namespace nybble::grammar {
namespace {

constexpr size_t kMostKeywords = 128;

bool is_schema(const JsonTree& value) { return value.is_object() || value.is_boolean(); }
bool is_schema_list(const JsonTree& value) { return value.is_array() && std::ranges::all_of(value, is_schema); }
bool is_text(const JsonTree& value) { return value.is_string(); }
bool is_text_list(const JsonTree& value) { return value.is_array() && std::ranges::all_of(value, is_text); }
bool is_real(const JsonTree& value) { return value.is_number(); }

bool is_count(const JsonTree& value) {
  return value.is_number() && value.get<double>() >= 0 && value.get<double>() == std::trunc(value.get<double>());
}

struct KeywordKind {
  std::vector<std::string_view> keywords;
  bool (*suits)(const JsonTree&);
  std::string_view expected;
};

const std::vector<KeywordKind>& keyword_kinds() {
  static const auto& kinds = *new std::vector<KeywordKind>{
      {{"type"},
       [](const JsonTree& value) { return is_text(value) || is_text_list(value); },
       "a name, or a list of them"},
      {{"const"}, [](const JsonTree&) { return true; }, ""},
      {{"enum"}, [](const JsonTree& value) { return value.is_array(); }, "a list"},
      {{"$ref", "pattern", "format"}, is_text, "a string"},
      {{"allOf", "anyOf", "oneOf", "prefixItems"}, is_schema_list, "a list of schemas"},
      {{"additionalProperties", "additionalItems", "propertyNames"}, is_schema, "a schema"},
      {{"items"}, [](const JsonTree& value) { return is_schema(value) || is_schema_list(value); }, "a schema"},
      {{"properties"},
       [](const JsonTree& value) { return value.is_object() && std::ranges::all_of(value, is_schema); },
       "an object of schemas"},
      {{"required"}, is_text_list, "a list of names"},
      {{"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"},
       is_count,
       "a whole number from 0 up"},
      {{"minimum", "maximum", "multipleOf"}, is_real, "a number"},
      {{"exclusiveMinimum", "exclusiveMaximum"},
       [](const JsonTree& value) { return value.is_number() || value.is_boolean(); },
       "a number"},
      {{"nullable"}, [](const JsonTree& value) { return value.is_boolean(); }, "true or false"}};
  return kinds;
}

constexpr auto kAnnotations = std::to_array<const char*>(
    {"$schema", "$id", "id", "$comment", "$anchor", "$defs", "definitions", "title", "description", "default",
     "example*", "deprecated", "readOnly", "writeOnly", "content*", "discriminator", "propertyOrdering", "x-*"});
constexpr auto kUnsupportedKeywords =
    std::to_array<const char*>({"not", "if", "then", "else", "contains", "minContains", "maxContains", "uniqueItems",
                                "patternProperties", "dependen*", "unevaluated*", "$dynamicRef", "$recursiveRef"});

}  // namespace

void check_keywords(const JsonTree& schema, bool ignores_unknown) {
  if (schema.size() > kMostKeywords) fail("a schema has more than {} keywords. Correct it.", kMostKeywords);
  for (const auto& [keyword, value] : schema.get_ref<const JsonTree::object_t&>()) {
    const auto has_it = [&name = keyword](const KeywordKind& kind) {
      return std::ranges::count(kind.keywords, name) > 0;
    };
    if (const auto kind = std::ranges::find_if(keyword_kinds(), has_it); kind != keyword_kinds().end()) {
      if (!kind->suits(value)) fail("'{}' must be {}. Correct it.", keyword, kind->expected);
    } else if (matches_any(keyword, kUnsupportedKeywords)) {
      if (keyword != "uniqueItems" || value != false) fail("the keyword '{}' is not supported. Leave it out.", keyword);
    } else if (!ignores_unknown && !matches_any(keyword, kAnnotations)) {
      fail("'{:.60}' is no keyword of JSON Schema. Correct it, or leave it out.", printable(keyword));
    }
  }
}

}  // namespace nybble::grammar
