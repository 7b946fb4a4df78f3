// SchemaWriter's objects, and the arguments of calls.
#include <algorithm>
#include <set>

#include "grammar/regex.h"
#include "grammar/schema_scalars.h"
#include "grammar/schema_writer.h"

namespace nybble::grammar {
namespace {

// Any order takes a node for each subset.
constexpr size_t kMostUnordered = 7;

CharAutomaton bare_keys(Budget& budget) {
  return regex_automaton(R"([-\w.$@\u0080-\u{10FFFF}]+)", RegexScope::whole_text, budget);
}

// What `propertyNames` allows, as one automaton for each of its alternatives.
std::vector<CharAutomaton> key_shapes(const std::vector<Alternative>& alternatives, Budget& budget) {
  std::vector<CharAutomaton> shapes;
  for (const Alternative& schema : alternatives) {
    if ((schema.types & kString) == 0) continue;
    const auto constants = allowed_constants(schema, budget);
    if (!constants) {
      const CharAutomaton texts = string_shapes(schema, budget).value_or(any_text());
      shapes.push_back(with_length(texts, schema.least("minLength"), schema.most("maxLength"), budget));
    }
    for (const JsonTree* value : constants.value_or(Schemas())) {
      if (!value->is_string()) continue;
      const std::u32string word = characters_of(value->get_ref<const std::string&>());
      shapes.push_back(explore(size_t{0}, budget, [&](size_t at, const auto& add_edge) {
        if (at < word.size()) add_edge(CharSet::of(word.substr(at, 1)), at + 1);
        return at == word.size();
      }));
    }
  }
  return shapes;
}

}  // namespace

std::vector<std::string> SchemaWriter::member_names(const Alternative& schema) const {
  std::vector<std::string> names;
  std::set<std::string> seen;
  const auto add = [&](const std::string& name) {
    grammar_.budget().spend(1);
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const JsonTree* properties : schema.values_of("properties")) {
    for (const auto& property : properties->items()) add(property.key());
  }
  std::ranges::for_each(schema.required(), add);
  if (style_.values.sorts_keys) std::ranges::sort(names);
  return names;
}

Node SchemaWriter::add_member_value(Node from, const Schemas& schemas, const ArgumentSyntax* arguments) {
  if (arguments == nullptr) return grammar_.call(grammar_.literal(from, style_.values.colon), rule_for(schemas));
  const Node other =
      add_alternatives(grammar_.literal(from, arguments->before_value), schemas, kAnyType & ~kString, {});
  const Node end = add_alternatives(from, schemas, kString, arguments->strings);
  grammar_.link(grammar_.literal(other, arguments->after_value), end);
  return end;
}

Node SchemaWriter::named_member_rule(const Alternative& schema, const std::string& name,
                                     const ArgumentSyntax* arguments) {
  Budget& budget = grammar_.budget();
  const std::u32string characters = characters_of(name);
  const Node rule = grammar_.add_node();
  const auto allows_name = [&](const CharAutomaton& keys) { return keys.accepts(characters, budget); };
  if (std::ranges::none_of(key_shapes(reader_.alternatives(schema.values_of("propertyNames")), budget), allows_name))
    return rule;

  const Node key_end = grammar_.add_node();
  if (arguments != nullptr || style_.values.has_bare_keys) {
    if (name.empty() || name.find_first_of("<>\"'=:{}\n") != std::string::npos || name.front() == ' ' ||
        name.back() == ' ')
      fail("this model's tool calls cannot spell the property '{:.60}'. Rename it.", printable(name));
    grammar_.link(grammar_.literal(rule, name), key_end);
  } else {
    for (const StringSyntax& syntax : style_.values.strings)
      grammar_.link(grammar_.literal(rule, syntax.spell(name)), key_end);
  }
  grammar_.link(add_member_value(key_end, schema.of_property(name, budget), arguments), Grammar::kEnd);
  return rule;
}

Node SchemaWriter::other_member_rule(const Alternative& schema, std::span<const std::string> names,
                                     const ArgumentSyntax* arguments) {
  Budget& budget = grammar_.budget();
  const bool is_bare = arguments != nullptr || style_.values.has_bare_keys;
  CharAutomaton unnamed = texts_other_than(names, budget);
  if (is_bare) unnamed = intersection(unnamed, bare_keys(budget), budget);
  const Node rule = grammar_.add_node();
  const Node key_end = grammar_.add_node();
  for (const CharAutomaton& shape : key_shapes(reader_.alternatives(schema.values_of("propertyNames")), budget)) {
    const CharAutomaton keys = intersection(shape, unnamed, budget);
    if (is_bare) {
      grammar_.link(characters_.add(rule, keys), key_end);
      continue;
    }
    for (const StringSyntax& syntax : style_.values.strings) {
      const Node inside = characters_.add(grammar_.literal(rule, syntax.opening), keys, syntax.quote());
      grammar_.link(grammar_.literal(inside, syntax.closing), key_end);
    }
  }
  grammar_.link(add_member_value(key_end, schema.values_of("additionalProperties"), arguments), Grammar::kEnd);
  return rule;
}

std::pair<Node, Node> SchemaWriter::add_in_order(Node from, std::span<const Member> members,
                                                 const Punctuation& punctuation) {
  Node none = from;
  Node some = grammar_.add_node();
  for (const Member& member : members) {
    const Node key = grammar_.add_node();
    grammar_.link(grammar_.literal(none, punctuation.opening), key);
    grammar_.link(grammar_.literal(some, punctuation.separator), key);
    const Node after = grammar_.call(key, member.rule);
    if (member.is_required) {
      none = grammar_.add_node();
    } else {
      grammar_.link(some, after);
    }
    some = after;
  }
  return {none, some};
}

std::pair<Node, Node> SchemaWriter::add_in_any_order(Node from, std::span<const Member> members,
                                                     const Punctuation& punctuation) {
  std::vector<Node> after_subset(size_t{1} << members.size(), from);
  for (Node& node : std::span(after_subset).subspan(1)) node = grammar_.add_node();
  const std::pair ends = {grammar_.add_node(), grammar_.add_node()};
  const Node separator = grammar_.add_node();
  grammar_.link(grammar_.literal(separator, punctuation.separator), Grammar::kEnd);
  for (size_t subset = 0; subset < after_subset.size(); ++subset) {
    const Node here = after_subset[subset];
    const Node key = subset == 0 ? grammar_.literal(here, punctuation.opening) : grammar_.call(here, separator);
    bool is_complete = true;
    for (size_t index = 0; index < members.size(); ++index) {
      if ((subset >> index & 1) != 0) continue;
      is_complete &= !members[index].is_required;
      const Node next = after_subset[subset | size_t{1} << index];
      grammar_.add_edge(key, {.kind = Grammar::Edge::Kind::call, .to = next, .rule = members[index].rule});
    }
    if (is_complete) grammar_.link(here, subset == 0 ? ends.first : ends.second);
  }
  return ends;
}

Node SchemaWriter::add_object(Node from, const Alternative& schema, const ArgumentSyntax* arguments) {
  const Punctuation punctuation = arguments != nullptr
                                      ? Punctuation{arguments->empty, arguments->opening, arguments->separator, ""}
                                      : Punctuation{"{}", "{", style_.values.comma, "}"};
  const std::vector<std::string> names = member_names(schema);
  const std::vector<std::string> listed = schema.required();
  const std::set<std::string> required(listed.begin(), listed.end());
  const int64_t least = schema.least("minProperties");
  const int64_t most = schema.most("maxProperties");
  // Other keys might repeat, so they cannot be counted on.
  if (least > std::max<int64_t>(std::ssize(required), 1))
    fail("'minProperties' above 1 is supported only where 'required' names as many. Leave it out.");
  if (most < std::ssize(names)) fail("'maxProperties' below the number of properties is not supported. Leave it out.");

  std::vector<Member> members;
  members.reserve(names.size());
  for (const std::string& name : names)
    members.push_back({named_member_rule(schema, name, arguments), required.contains(name)});
  const bool is_unordered =
      style_.takes_any_order && members.size() <= kMostUnordered && !punctuation.separator.empty();
  auto [none, some] =
      is_unordered ? add_in_any_order(from, members, punctuation) : add_in_order(from, members, punctuation);

  const bool is_open = schema.values_of("properties").empty() || !schema.values_of("additionalProperties").empty();
  if (const int64_t room = most - std::ssize(names); is_open && room > 0) {
    const Node other = other_member_rule(schema, names, arguments);
    const Node another = grammar_.add_node();
    grammar_.link(grammar_.call(grammar_.literal(another, punctuation.separator), other), Grammar::kEnd);
    const Node first = grammar_.call(grammar_.literal(none, punctuation.opening), other);
    some = grammar_.repeat(some, another, 0, room);
    grammar_.link(grammar_.repeat(first, another, 0, room - 1), some);
  }
  const Node end = grammar_.add_node();
  grammar_.link(grammar_.literal(some, punctuation.closing), end);
  if (least == 0) grammar_.link(grammar_.literal(none, punctuation.empty), end);
  return end;
}

}  // namespace nybble::grammar
