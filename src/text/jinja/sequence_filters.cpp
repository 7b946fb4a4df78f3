// The filters of lists and dicts.
#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "formats/text.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace nybble::text::jinja {
namespace {

Value generator_of(Values items) { return Value::sequence(std::move(items), Kind::generator); }

// Follows a path such as "function.name" or "0". A path of none gives the item itself.
Value follow(Value item, const Value& path, const Value& fallback = {}) {
  if (path.is(Kind::none)) return item;
  const Values steps = path.is_string() ? split(path.as_text(), Value::string("."), -1, Side::left) : Values{path};
  for (const Value& step : steps) {
    const std::optional<uint64_t> index = step.is_string() ? parse_unsigned(step.view()) : std::nullopt;
    item = get_item(item, index ? Value::integer(static_cast<int64_t>(*index)) : step);
    if (item.is(Kind::undefined) && !fallback.is(Kind::none)) item = fallback;
  }
  return item;
}

Values follow_each(Values items, const Value& path, const Value& fallback = {}) {
  for (Value& item : items) item = follow(item, path, fallback);
  return items;
}

Value comparable(const Value& key, const Value& case_sensitive) {
  if (!key.is_string() || case_sensitive.is_true()) return key;
  return Value::string(change_case(key.as_text(), Casing::lower));
}

Values keys_of(const Values& items, const Value& path, const Value& case_sensitive) {
  Values keys = follow_each(items, path);
  for (Value& key : keys) key = comparable(key, case_sensitive);
  return keys;
}

Arguments without_first(const Arguments& arguments, size_t count) {
  spend(arguments.positional.size() + arguments.named.entries().size());
  return {{arguments.positional.begin() + static_cast<ptrdiff_t>(count), arguments.positional.end()}, arguments.named};
}

Value filter_batch(const Value& self, const Given& given) {
  const int64_t size = given[0].as_integer();
  if (size <= 0) fail("'batch' needs a positive size.");
  const Values items = values_in(self);
  Values batches;
  for (auto begin = items.begin(); begin != items.end();) {
    Values batch(begin, begin + std::min<int64_t>(size, items.end() - begin));
    begin += std::ssize(batch);
    if (!given[1].is(Kind::none)) {
      require_room(size, sizeof(Value));
      batch.resize(size, given[1]);
    }
    batches.push_back(Value::sequence(std::move(batch)));
  }
  return generator_of(std::move(batches));
}

Value filter_dictsort(const Value& self, const Given& given) {
  const std::string_view by = given.has(1) ? given[1].view() : "key";
  if (by != "key" && by != "value") fail("'dictsort' sorts by 'key' or by 'value'.");
  const Values pairs = values_in(view_of(self.as_dict(), Kind::dict_items));
  const Values keys = keys_of(pairs, Value::integer(by == "key" ? 0 : 1), given[0]);
  return Value::sequence(sorted_by(pairs, keys, given[2].is_true()));
}

Value filter_first(const Value& self, const Given& /*given*/) {
  const Value list = self.has_items() ? self : iterate(self);
  Value first = list.items().empty() ? Value::undefined() : list.items().front();
  self.consume(1);
  return first;
}

Value filter_last(const Value& self, const Given& /*given*/) {
  return length_of(self) == 0 ? Value::undefined() : get_item(Value::sequence(values_in(self)), Value::integer(-1));
}

Value filter_items(const Value& self, const Given& /*given*/) {
  return generator_of(self.is(Kind::undefined) ? Values() : values_in(view_of(self.as_dict(), Kind::dict_items)));
}

Value filter_join(const Value& self, const Given& given) {
  return Value::string(join(follow_each(values_in(self), given[1]), given.has(0) ? to_text(given[0]) : Text()));
}

Value filter_length(const Value& self, const Given& /*given*/) { return Value::integer(length_of(self)); }

Value map_attribute(const Value& self, const Given& given) {
  return generator_of(follow_each(values_in(self), given[0], given[1]));
}

Value filter_map(const Value& self, const Given& given) {
  if (!self.is_true()) return generator_of({});
  if (given.all().positional.empty())
    return run_builtin({"map", "attribute default?", map_attribute}, self, given.all());
  const Nesting nesting;  // The filter may be `map` again.
  const Builtin& filter = filter_named(given.all().positional.front().view());
  const Arguments arguments = without_first(given.all(), 1);
  Values items = values_in(self);
  for (Value& item : items) item = run_builtin(filter, item, arguments);
  return generator_of(std::move(items));
}

template <bool Largest>
Value filter_extreme(const Value& self, const Given& given) {
  const Values items = values_in(self);
  if (items.empty()) return Value::undefined();
  const Values keys = keys_of(items, given[1], given[0]);
  size_t best = 0;
  for (size_t i = 1; i < keys.size(); ++i) {
    if (Largest ? less(keys[best], keys[i]) : less(keys[i], keys[best])) best = i;
  }
  return items[best];
}

Value filter_reverse(const Value& self, const Given& /*given*/) {
  if (self.is_string()) return get_slice(self, {}, {}, Value::integer(-1));
  Values items = values_in(self);
  std::reverse(items.begin(), items.end());
  return Value::sequence(std::move(items), self.is(Kind::generator) ? Kind::list : Kind::generator);
}

// The arguments are an attribute if `by_attribute`, then a test's name if there is one, then the test's own.
Value select_items(const Value& self, const Arguments& arguments, bool by_attribute, bool wanted) {
  if (!self.is_true()) return generator_of({});
  const Values& positional = arguments.positional;
  const size_t name_position = by_attribute ? 1 : 0;
  if (positional.size() < name_position) fail("'selectattr' and 'rejectattr' need the name of an attribute.");
  const Builtin* test = positional.size() > name_position ? &test_named(positional[name_position].view()) : nullptr;
  const Arguments rest = test == nullptr ? Arguments() : without_first(arguments, name_position + 1);
  Values kept;
  for (const Value& item : values_in(self)) {
    const Value tested = by_attribute ? follow(item, positional.front()) : item;
    if ((test == nullptr ? tested : run_builtin(*test, tested, rest)).is_true() == wanted) kept.push_back(item);
  }
  return generator_of(std::move(kept));
}

template <bool ByAttribute, bool Wanted>
Value filter_select(const Value& self, const Given& given) {
  return select_items(self, given.all(), ByAttribute, Wanted);
}

Value filter_sort(const Value& self, const Given& given) {
  const Values paths =
      given[2].is_string() ? split(given[2].as_text(), Value::string(","), -1, Side::left) : Values{given[2]};
  const Values items = values_in(self);
  Values keys;
  for (const Value& item : items) {
    Values key;
    for (const Value& path : paths) key.push_back(comparable(follow(item, path), given[1]));
    keys.push_back(Value::sequence(std::move(key)));
  }
  return Value::sequence(sorted_by(items, keys, given[0].is_true()));
}

Value filter_sum(const Value& self, const Given& given) {
  Value sum = given.has(1) ? given[1] : Value::integer(0);
  for (const Value& item : follow_each(values_in(self), given[0])) sum = operate(Operator::add, sum, item);
  return sum;
}

Value filter_unique(const Value& self, const Given& given) {
  const Values items = values_in(self);
  const Values keys = keys_of(items, given[1], given[0]);
  Dict firsts;
  for (size_t i = 0; i < items.size(); ++i) {
    if (firsts.find(keys[i]) == nullptr) firsts.set(keys[i], items[i]);
  }
  return generator_of(values_in(view_of(firsts, Kind::dict_values)));
}

constexpr Builtin kSequenceFilters[] = {
    {"batch", "linecount fill_with?", filter_batch},
    {"count", "", filter_length},
    {"dictsort", "case_sensitive? by? reverse?", filter_dictsort},
    {"first", "", filter_first},
    {"items", "", filter_items},
    {"join", "d? attribute?", filter_join},
    {"last", "", filter_last},
    {"length", "", filter_length},
    {"list", "", [](const Value& self, const Given&) { return Value::sequence(values_in(self)); }},
    {"map", "*", filter_map},
    {"max", "case_sensitive? attribute?", filter_extreme<true>},
    {"min", "case_sensitive? attribute?", filter_extreme<false>},
    {"reject", "*", filter_select<false, false>},
    {"rejectattr", "*", filter_select<true, false>},
    {"reverse", "", filter_reverse},
    {"select", "*", filter_select<false, true>},
    {"selectattr", "*", filter_select<true, true>},
    {"sort", "reverse? case_sensitive? attribute?", filter_sort},
    {"sum", "attribute? start?", filter_sum},
    {"unique", "case_sensitive? attribute?", filter_unique},
};

}  // namespace

std::span<const Builtin> sequence_filters() { return kSequenceFilters; }

Values sorted_by(const Values& items, const Values& keys, bool descending) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return descending ? less(keys[b], keys[a]) : less(keys[a], keys[b]); });
  Values sorted;
  for (const size_t position : order) sorted.push_back(items[position]);
  return sorted;
}

}  // namespace nybble::text::jinja
