#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "text/jinja/value.h"

namespace nybble::text::jinja {

// The variable `loop`.
class Loop : public Object {
 public:
  // These refer to the running statement. Either may be null.
  struct Hooks {
    std::function<bool(const Value& item)> accepts;
    std::function<Value(const Value& items)> recurse;
  };

  // `source` comes from iterate(). The outermost level of a recursive loop is 0.
  Loop(Value source, int level, Hooks hooks) : source_(std::move(source)), level_(level), hooks_(std::move(hooks)) {}

  std::optional<Value> next();
  // For when the statement ends, since a namespace can keep the loop for longer.
  void finish();

  std::string_view type_name() const override { return "loop"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override;
  std::optional<Value> attribute(const Value& self, const Value& name) override;

 private:
  // Items are tested only when they are needed, since the body can change what the condition reads.
  std::optional<Value> item_at(int64_t index);
  int64_t length();
  Value cycle(const Arguments& arguments) const;
  Value changed(const Arguments& arguments);

  Value source_;
  int level_;
  Hooks hooks_;
  size_t tested_ = 0;
  Values accepted_;
  Lease accepted_lease_;
  int64_t index_ = -1;
  Value last_seen_;  // By `changed`.
};

}  // namespace nybble::text::jinja
