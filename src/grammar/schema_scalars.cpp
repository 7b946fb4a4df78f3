#include "grammar/schema_scalars.h"

#include <algorithm>
#include <cmath>

#include "base/from_chars.h"
#include "grammar/regex.h"

namespace nybble::grammar {
namespace {

// The usual spellings, and not all that each standard allows. Any other format is only a remark.
std::optional<std::string> format_pattern(std::string_view format) {
  std::string date = R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
                     R"(|([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29))";
  std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[-+]([01]\d|2[0-3]):[0-5]\d))";
  std::string host = R"([a-zA-Z\d]+([-.][a-zA-Z\d]+)*)";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string path = R"(([-\w.~:/?@!$&'()*+,;=]|%[\da-fA-F]{2})*)";
  if (format == "date") return date;
  if (format == "time") return time;
  if (format == "date-time") return date + "T" + time;
  if (format == "duration")
    return R"(P(\d+W|(?:\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)(T\d+[HMS])?|T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)))";
  if (format == "email") return R"([-\w+]+(\.[-\w+]+)*@)" + host + R"(\.[a-zA-Z]{2,})";
  if (format == "hostname") return host;
  if (format == "ipv4") return octet + R"((\.)" + octet + "){3}";
  if (format == "ipv6") return R"([\da-f]{1,4}(:[\da-f]{1,4}){7})";
  if (format == "uuid") return R"([\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12})";
  if (format == "uri")
    return fmt::format(R"([a-z][a-z\d+.-]*:(//({0}(:\d{{1,5}})?)?([/?]{1})?|\w{1})(#{1})?)", host, path);
  return std::nullopt;
}

std::string written(const JsonTree& number) {
  return number.is_number_float() ? decimal_text(number.get<double>()) : json_text(number);
}

double number_in(const std::string& text) {
  double value = 0;
  number_from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

bool obeys(const NumberRules& rules, double value) {
  const auto is_within = [&](const NumberBound& bound) {
    const double limit = number_in(bound.value);
    return value == limit ? !bound.is_exclusive : (value > limit) == bound.is_lower;
  };
  const auto divides = [&](const std::string& divisor) {
    const double quotient = value / number_in(divisor);
    return std::abs(quotient - std::round(quotient)) < 1e-9;
  };
  return std::ranges::all_of(rules.bounds, is_within) && std::ranges::all_of(rules.divisors, divides);
}

void refuse_keywords_beside_constant(const Alternative& schema) {
  for (const char* keyword : {"properties", "required", "additionalProperties", "propertyNames", "minProperties",
                              "maxProperties", "items", "prefixItems", "minItems", "maxItems"}) {
    if (!schema.values_of(keyword).empty())
      fail("'{}' is not supported beside an enum or const of objects or lists. Leave it out.", keyword);
  }
}

}  // namespace

std::optional<CharAutomaton> string_shapes(const Alternative& schema, Budget& budget) {
  std::optional<CharAutomaton> shapes;
  const auto require = [&](const std::string& pattern, RegexScope scope) {
    CharAutomaton own = in_context(fmt::format("the pattern '{:.100}'", printable(pattern)),
                                   [&] { return regex_automaton(pattern, scope, budget); });
    shapes = shapes ? intersection(*shapes, own, budget) : std::move(own);
  };
  for (const JsonTree* pattern : schema.values_of("pattern")) require(*pattern, RegexScope::anywhere);
  for (const JsonTree* format : schema.values_of("format")) {
    if (const auto pattern = format_pattern(format->get_ref<const std::string&>()))
      require(*pattern, RegexScope::whole_text);
  }
  return shapes;
}

NumberRules number_rules(const Alternative& schema) {
  NumberRules rules = {.is_integer = (schema.types & kFraction) == 0};
  for (const JsonTree* part : schema.parts) {
    for (const bool is_lower : {true, false}) {
      // In the fourth draft, the second is a flag on the first.
      const JsonTree* const bound = member_in(*part, is_lower ? "minimum" : "maximum");
      const JsonTree* const exclusive = member_in(*part, is_lower ? "exclusiveMinimum" : "exclusiveMaximum");
      if (bound != nullptr)
        rules.bounds.push_back({written(*bound), is_lower, exclusive != nullptr && *exclusive == true});
      if (exclusive != nullptr && exclusive->is_number()) rules.bounds.push_back({written(*exclusive), is_lower, true});
    }
  }
  for (const JsonTree* divisor : schema.values_of("multipleOf")) rules.divisors.push_back(written(*divisor));
  return rules;
}

std::optional<std::vector<const JsonTree*>> allowed_constants(const Alternative& schema, Budget& budget) {
  auto values = schema.listed_values(budget);
  if (!values) return values;
  const std::optional<CharAutomaton> shapes = string_shapes(schema, budget);
  const NumberRules rules = number_rules(schema);
  const int64_t least = schema.least("minLength");
  const int64_t most = schema.most("maxLength");
  std::erase_if(*values, [&](const JsonTree* value) {
    budget.spend(std::ssize(schema.parts));
    if (value->is_structured()) refuse_keywords_beside_constant(schema);
    if (value->is_number()) return !obeys(rules, value->get<double>());
    if (!value->is_string()) return false;
    const std::u32string text = characters_of(value->get_ref<const std::string&>());
    return std::ssize(text) < least || std::ssize(text) > most || (shapes && !shapes->accepts(text, budget));
  });
  return values;
}

}  // namespace nybble::grammar
