#include "text/jinja/builtins.h"

#include <algorithm>

#include "base/error.h"

namespace nybble::text::jinja {

Given::Given(const Builtin& builtin, const Arguments& arguments) : arguments_(arguments) {
  if (builtin.parameters == "*") return;
  size_t count = 0;
  for (std::string_view rest = builtin.parameters; !rest.empty(); ++count) {
    std::string_view name = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    const bool is_optional = name.ends_with('?');
    if (is_optional) name.remove_suffix(1);

    const Value*& value = values_.at(count);
    if (count < arguments.positional.size()) {
      value = &arguments.positional[count];
    } else if (!arguments.named.entries().empty()) {
      value = arguments.named.find(Value::string(name));
    }
    if (value == nullptr && !is_optional) fail("'{}' needs the argument '{}'.", builtin.name, name);
  }
  if (arguments.positional.size() > count) fail("'{}' is given too many arguments.", builtin.name);
  for (const auto& [name, value] : arguments.named.entries()) {
    if (std::find(values_.begin(), values_.end(), &value) == values_.end())
      fail("'{}' does not expect the argument '{}'.", builtin.name, printable(name.view()));
  }
}

int64_t Given::integer_or(size_t position, int64_t fallback) const {
  const Value& value = (*this)[position];
  return value.is(Kind::none) ? fallback : value.as_integer();
}

Value run_builtin(const Builtin& builtin, const Value& self, const Arguments& arguments) {
  spend(2);
  return builtin.run(self, Given(builtin, arguments));
}

Value bind_builtin(const Builtin& builtin, const Value& self) {
  const auto call = [&builtin, self](const Arguments& arguments) { return run_builtin(builtin, self, arguments); };
  return make_function(call, self.depth());
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  spend(1);
  const auto found = std::find_if(table.begin(), table.end(), [&](const Builtin& row) { return row.name == name; });
  return found == table.end() ? nullptr : &*found;
}

}  // namespace nybble::text::jinja
