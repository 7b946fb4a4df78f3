// The functions that every template can call: Jinja's, and the two that transformers adds.
#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "base/error.h"
#include "formats/text.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"

namespace nybble::text::jinja {
namespace {

Value global_range(const Value& /*self*/, const Given& given) {
  constexpr size_t kLongest = 100'000;  // As in Jinja's sandbox.
  const int64_t stop = given[given.has(1) ? 1 : 0].as_integer();
  const int64_t step = given.has(2) ? given[2].as_integer() : 1;
  if (step == 0) fail("a range's step is zero.");
  Values items;
  for (int64_t next = given.has(1) ? given[0].as_integer() : 0; step > 0 ? next < stop : next > stop;) {
    if (items.size() == kLongest) fail("a range has more than {} items.", kLongest);
    items.push_back(Value::integer(next));
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return Value::sequence(std::move(items), Kind::range);
}

Value global_joiner(const Value& /*self*/, const Given& given) {
  const Value separator = given.has(0) ? given[0] : Value::string(", ");
  auto call = [separator, is_first = true](const Arguments&) mutable {
    return std::exchange(is_first, false) ? Value::string("") : separator;
  };
  return make_function(std::move(call), separator.depth());
}

Value global_raise_exception(const Value& /*self*/, const Given& given) {
  constexpr size_t kLongest = 1000;
  const Text message = to_text(given[0]);
  fail("the template refuses the conversation: {}", printable(message.view().substr(0, message.position_of(kLongest))));
}

// SOURCE_DATE_EPOCH is the usual way to fix the date, and is by convention in UTC.
std::tm current_time() {
  constexpr uint64_t kYear10000 = 253'402'300'800;
  std::tm parts{};
  const char* const fixed = std::getenv("SOURCE_DATE_EPOCH");
  if (fixed == nullptr || *fixed == '\0') {
    const std::time_t now = std::time(nullptr);
    localtime_r(&now, &parts);
    return parts;
  }
  const std::optional<uint64_t> seconds = parse_unsigned(fixed);
  if (!seconds || *seconds >= kYear10000)
    fail("SOURCE_DATE_EPOCH is '{}', but must be a number of seconds since 1970. Correct or unset it.",
         printable(fixed));
  const auto then = static_cast<std::time_t>(*seconds);
  gmtime_r(&then, &parts);
  return parts;
}

Value global_strftime_now(const Value& /*self*/, const Given& given) {
  spend(20);
  const std::tm now = current_time();
  const Text& pattern = given[0].as_text();
  Text out;
  size_t copied = 0;
  for (size_t at = 0; (at = pattern.view().find('%', copied)) != Text::kNowhere;) {
    out.append(pattern, copied, at);
    copied = std::min(pattern.view().find_first_not_of("-_^#EO0123456789", at + 1), pattern.size() - 1) + 1;
    const std::string directive(pattern.view().substr(at, copied - at));
    spend(directive.size());
    if (directive == "%z" || directive == "%Z") continue;  // Python's datetime.now() has no zone.
    std::array<char, 128> field{};
    const size_t size = std::strftime(field.data(), field.size(), directive.c_str(), &now);
    out.append(directive == "%f" ? "000000" : std::string_view(field.data(), size), pattern.is_literal(at));
  }
  out.append(pattern, copied);
  return Value::string(std::move(out));
}

constexpr Builtin kGlobals[] = {
    {"dict", "*", [](const Value&, const Given& given) { return Value::dict(dict_from(given.all())); }},
    {"joiner", "sep?", global_joiner},
    {"raise_exception", "message", global_raise_exception},
    {"range", "start stop? step?", global_range},
    {"strftime_now", "format", global_strftime_now},
};

}  // namespace

std::optional<Value> find_global(std::string_view name) {
  const Builtin* function = find_builtin(kGlobals, name);
  return function == nullptr ? std::nullopt : std::optional(bind_builtin(*function, {}));
}

Dict dict_from(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("a dict or namespace is made from at most one other value.");
  Dict dict;
  for (const Value& source : arguments.positional) {
    source.require_defined();
    for (const Value& item : values_in(source.is(Kind::dict) ? view_of(source.as_dict(), Kind::dict_items) : source)) {
      const Values pair = values_in(item);
      if (pair.size() != 2) fail("a dict is made from items that are not pairs.");
      dict.set(pair[0], pair[1]);
    }
  }
  for (const auto& [name, value] : arguments.named.entries()) dict.set(name, value);
  return dict;
}

}  // namespace nybble::text::jinja
