// Looking inside a value, as Jinja's sandbox allows it.
#pragma once

#include <cstdint>

#include "text/jinja/value.h"

namespace nybble::text::jinja {

// `value.name` tries methods before items, and `value[key]` items before methods. What is absent is undefined.
Value get_attribute(const Value& value, const Value& name);
Value get_item(const Value& value, const Value& key);
// Each bound is an integer or none.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

// What a loop over `value` visits, in a value whose items() do not change.
Value iterate(const Value& value);
Values values_in(const Value& value);
bool is_iterable(const Value& value);
int64_t length_of(const Value& value);

// `kind` is dict_keys, dict_values or dict_items.
Value view_of(const Dict& dict, Kind kind);

}  // namespace nybble::text::jinja
