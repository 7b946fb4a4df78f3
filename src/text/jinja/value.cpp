#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "text/jinja/operators.h"

namespace nybble::text::jinja {
namespace {

constexpr int kDeepestValue = 200;

struct Sequence {
  Values items;
  size_t consumed = 0;
  Lease lease;
};

class Function : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> body) : body_(std::move(body)) {}

  std::string_view type_name() const override { return "function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(const Arguments&)> body_;
};

// Equal values have equal hashes, as 1, 1.0 and true do.
size_t hash_of(const Value& key) {
  if (key.is_string()) {
    spend_on_scan(key.view().size());
    return std::hash<std::string_view>()(key.view());
  }
  if (key.is_number()) return std::hash<double>()(key.as_real());
  if (key.is(Kind::list) || key.is(Kind::dict)) key.refuse("a key");
  size_t hash = 0;
  if (key.is(Kind::tuple)) {
    spend(key.items().size());
    for (const Value& item : key.items()) hash = hash * 31 + hash_of(item);
  }
  return hash;
}

}  // namespace

Value::Value(Kind kind, std::shared_ptr<void> contents, int depth)
    : kind_(kind), depth_(depth), contents_(std::move(contents)) {
  if (depth > kDeepestValue) fail("a value is nested more than {} deep: it may grow without end.", kDeepestValue);
}

Value Value::undefined(const Value& name) { return {Kind::undefined, name.is_string() ? name.contents_ : nullptr, 0}; }
Value Value::real(double value) { return {Kind::real, std::bit_cast<int64_t>(value)}; }

Value Value::string(Text text, Kind kind) {
  if (text.empty()) text.append("");  // Takes a lease, as even an empty string has a cost.
  return {kind, std::make_shared<Text>(std::move(text)), 0};
}

Value Value::sequence(Values items, Kind kind) {
  spend(1 + items.size() / 2);
  int depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth_);
  auto sequence = std::make_shared<Sequence>();
  sequence->lease.resize(sizeof(Sequence) + items.capacity() * sizeof(Value));
  sequence->items = std::move(items);
  return {kind, std::move(sequence), depth + 1};
}

Value Value::dict(Dict dict) {
  int depth = 0;
  for (const auto& [key, value] : dict.entries()) depth = std::max({depth, key.depth_, value.depth_});
  return {Kind::dict, std::make_shared<Dict>(std::move(dict)), depth + 1};
}

Value Value::object(std::shared_ptr<Object> object, int depth) { return {Kind::object, std::move(object), depth + 1}; }

bool Value::is_true() const {
  if (is_number()) return as_real() != 0;
  if (is_string()) return !as_text().empty();
  if (is(Kind::dict)) return !as_dict().entries().empty();
  if (has_items() && !is(Kind::generator)) return !items().empty();
  return !is(Kind::undefined) && !is(Kind::none);
}

bool Value::is_same(const Value& other) const {
  return kind_ == other.kind_ && bits_ == other.bits_ && contents_ == other.contents_;
}

std::string_view Value::type_name() const {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"undefined", "none", "boolean", "integer", "float", "integer past 64 bits", "string", "string", "list", "tuple",
       "range", "dict_keys", "dict_values", "dict_items", "generator", "dict"});
  static_assert(kNames.size() == static_cast<size_t>(Kind::object));
  return is(Kind::object) ? as_object().type_name() : kNames[static_cast<size_t>(kind_)];
}

int64_t Value::as_integer() const {
  if (!is_integer()) refuse("an integer");
  return bits_;
}

double Value::as_real() const {
  if (!is_number()) refuse("a number");
  return is(Kind::real) ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
}

const Text& Value::as_text() const {
  if (!is_string()) refuse("a string");
  return *static_cast<const Text*>(contents_.get());
}

std::span<const Value> Value::items() const {
  if (!has_items()) refuse("a list");
  const auto& sequence = *static_cast<const Sequence*>(contents_.get());
  return std::span(sequence.items).subspan(sequence.consumed);
}

const Dict& Value::as_dict() const {
  if (!is(Kind::dict)) refuse("a dict");
  return *static_cast<const Dict*>(contents_.get());
}

Object& Value::as_object() const {
  if (!is(Kind::object)) refuse("a function");
  return *static_cast<Object*>(contents_.get());
}

std::string_view Value::digits() const {
  NYBBLE_ASSERT(is(Kind::long_integer));
  return static_cast<const Text*>(contents_.get())->view();
}

void Value::consume(size_t count) const {
  if (is(Kind::generator)) static_cast<Sequence*>(contents_.get())->consumed += std::min(count, items().size());
}

void Value::require_defined() const {
  if (!is(Kind::undefined)) return;
  if (contents_ == nullptr) fail("a value that the template needs is undefined.");
  fail("'{}' is undefined.", printable(static_cast<const Text*>(contents_.get())->view().substr(0, 100)));
}

void Value::refuse(std::string_view what) const {
  require_defined();
  fail("expected {}, but found a value of type {}.", what, type_name());
}

size_t Dict::slot_of(const Value& key) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = hash_of(key) & mask;
  while (slots_[slot] != 0 && !equal(entries_[slots_[slot] - 1].key, key)) slot = (slot + 1) & mask;
  return slot;
}

const Value* Dict::find(const Value& key) const {
  if (entries_.empty()) return nullptr;
  const uint32_t position = slots_[slot_of(key)];
  return position == 0 ? nullptr : &entries_[position - 1].value;
}

void Dict::set(const Value& key, Value value) {
  if (2 * entries_.size() >= slots_.size()) {
    slots_.assign(std::max<size_t>(8, 2 * slots_.size()), 0);
    lease_.resize(sizeof(Dict) + slots_.size() * (sizeof(uint32_t) + sizeof(Entry) / 2));
    for (size_t i = 0; i < entries_.size(); ++i) slots_[slot_of(entries_[i].key)] = i + 1;
  }
  uint32_t& position = slots_[slot_of(key)];
  if (position == 0) {
    entries_.push_back({key, {}});
    position = entries_.size();
  }
  entries_[position - 1].value = std::move(value);
}

Value Object::call(const Arguments& /*arguments*/) { fail("a {} cannot be called.", type_name()); }
std::optional<Value> Object::attribute(const Value& /*self*/, const Value& /*name*/) { return std::nullopt; }

Value make_function(std::function<Value(const Arguments&)> body, int depth) {
  return Value::object(std::make_shared<Function>(std::move(body)), depth);
}

}  // namespace nybble::text::jinja
