#include "text/jinja/loop.h"

#include "base/error.h"
#include "text/jinja/operators.h"

namespace nybble::text::jinja {

std::optional<Value> Loop::next() {
  std::optional<Value> item = item_at(index_ + 1);
  if (item) ++index_;
  return item;
}

void Loop::finish() {
  source_ = last_seen_ = {};
  hooks_ = {};
  accepted_.clear();
}

std::optional<Value> Loop::item_at(int64_t index) {
  std::span<const Value> items = source_.items();
  if (hooks_.accepts) {
    while (std::ssize(accepted_) <= index && tested_ < items.size()) {
      const Value& item = items[tested_++];
      if (hooks_.accepts(item)) accepted_.push_back(item);
      accepted_lease_.resize(accepted_.capacity() * sizeof(Value));
    }
    items = accepted_;
  }
  return index >= 0 && index < std::ssize(items) ? std::optional(items[index]) : std::nullopt;
}

int64_t Loop::length() {
  if (!hooks_.accepts) return std::ssize(source_.items());
  item_at(INT64_MAX);
  return std::ssize(accepted_);
}

Value Loop::cycle(const Arguments& arguments) const {
  if (arguments.positional.empty()) fail("'loop.cycle' needs something to cycle through.");
  return arguments.positional[index_ % arguments.positional.size()];
}

Value Loop::changed(const Arguments& arguments) {
  if (source_.is(Kind::none)) fail("using 'loop' after its loop is not supported.");
  const Value seen = Value::sequence(arguments.positional);
  return Value::boolean(!equal(seen, std::exchange(last_seen_, seen)));
}

Value Loop::call(const Arguments& arguments) {
  if (!hooks_.recurse || arguments.positional.size() != 1)
    fail("'loop' can be called only in a recursive loop, and with one argument.");
  return hooks_.recurse(arguments.positional.front());
}

std::optional<Value> Loop::attribute(const Value& self, const Value& name) {
  if (source_.is(Kind::none)) fail("using 'loop' after its loop is not supported.");
  const std::string_view word = name.view();
  if (word == "index0") return Value::integer(index_);
  if (word == "index") return Value::integer(index_ + 1);
  if (word == "first") return Value::boolean(index_ == 0);
  if (word == "last") return Value::boolean(!item_at(index_ + 1));
  if (word == "length") return Value::integer(length());
  if (word == "revindex0") return Value::integer(length() - index_ - 1);
  if (word == "revindex") return Value::integer(length() - index_);
  if (word == "previtem") return item_at(index_ - 1);
  if (word == "nextitem") return item_at(index_ + 1);
  if (word == "depth0") return Value::integer(level_);
  if (word == "depth") return Value::integer(level_ + 1);
  // Each function holds `self` to keep this object alive.
  if (word == "cycle") return make_function([this, self](const Arguments& all) { return cycle(all); }, self.depth());
  if (word == "changed")
    return make_function([this, self](const Arguments& all) { return changed(all); }, self.depth());
  return std::nullopt;
}

}  // namespace nybble::text::jinja
