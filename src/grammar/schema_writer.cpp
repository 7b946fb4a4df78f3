#include "grammar/schema_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/text.h"
#include "grammar/schema_scalars.h"

namespace nybble::grammar {

SchemaWriter::SchemaWriter(Grammar& grammar, CharacterWriter& characters, const JsonTree& schema, SchemaStyle style)
    : grammar_(grammar),
      characters_(characters),
      style_(std::move(style)),
      reader_(schema, style_.ignores_unknown_keywords, grammar.budget()) {}

Node SchemaWriter::add_value(Node from, Types types) {
  const Node end = add_alternatives(from, {&reader_.root()}, types, style_.values.strings);
  write_pending_rules();
  return end;
}

Node SchemaWriter::add_arguments(Node from, const ArgumentSyntax& syntax) {
  const Node end = grammar_.add_node();
  for (const Alternative& schema : reader_.alternatives({&reader_.root()})) {
    if ((schema.types & kObject) == 0) continue;
    if (const auto constants = allowed_constants(schema, grammar_.budget())) {
      for (const JsonTree* value : *constants) {
        if (value->is_object()) grammar_.link(grammar_.literal(from, syntax.spell(*value, style_.values)), end);
      }
    } else {
      grammar_.link(add_object(from, schema, &syntax), end);
    }
  }
  write_pending_rules();
  return end;
}

Node SchemaWriter::add_property_value(Node from, std::string_view key, Types types) {
  const Node end = grammar_.add_node();
  for (const Alternative& schema : reader_.alternatives({&reader_.root()}))
    grammar_.link(add_alternatives(from, schema.of_property(key, grammar_.budget()), types, style_.values.strings),
                  end);
  write_pending_rules();
  return end;
}

Types SchemaWriter::property_types(std::string_view key) {
  Types types = 0;
  for (const Alternative& object : reader_.alternatives({&reader_.root()})) {
    for (const Alternative& schema : reader_.alternatives(object.of_property(key, grammar_.budget()))) {
      const auto constants = allowed_constants(schema, grammar_.budget());
      if (!constants) types |= schema.types;
      for (const JsonTree* value : constants.value_or(Schemas())) types |= type_of(*value);
    }
  }
  return types;
}

// Rules are written later, so that a chain of references takes no stack.
Node SchemaWriter::rule_for(const Schemas& schemas) {
  Schemas distinct;
  for (const JsonTree* schema : schemas) {
    if (std::ranges::count(distinct, schema) == 0) distinct.push_back(schema);
  }
  const auto [entry, is_new] = rules_.try_emplace(distinct);
  if (is_new) {
    entry->second = grammar_.add_node();
    pending_.push_back(std::move(distinct));
  }
  return entry->second;
}

void SchemaWriter::write_pending_rules() {
  while (!pending_.empty()) {
    const Schemas schemas = std::move(pending_.back());
    pending_.pop_back();
    grammar_.link(add_alternatives(rules_.at(schemas), schemas, kAnyType, style_.values.strings), Grammar::kEnd);
  }
}

Node SchemaWriter::add_alternatives(Node from, const Schemas& schemas, Types types,
                                    std::span<const StringSyntax> strings) {
  const Node end = grammar_.add_node();
  for (Alternative& schema : reader_.alternatives(schemas)) {
    schema.types &= types;
    grammar_.link(add_alternative(from, schema, strings), end);
  }
  return end;
}

Node SchemaWriter::add_alternative(Node from, const Alternative& schema, std::span<const StringSyntax> strings) {
  const Node end = grammar_.add_node();
  const auto add_constant = [&](const JsonTree& value) {
    if (value.is_string()) {
      const auto& text = value.get_ref<const std::string&>();
      for (const StringSyntax& syntax : strings) {
        if (!syntax.is_raw || !contains(text, syntax.closing))
          grammar_.link(grammar_.literal(from, syntax.spell(text)), end);
      }
      return;
    }
    grammar_.link(grammar_.literal(from, style_.values.spell(value)), end);
    if (style_.values.has_python_words && (value.is_null() || value.is_boolean()))
      grammar_.link(grammar_.literal(from, value.is_null() ? "None" : value == true ? "True" : "False"), end);
  };
  if (const auto constants = allowed_constants(schema, grammar_.budget())) {
    for (const JsonTree* value : *constants) add_constant(*value);
    return end;
  }
  for (const JsonTree& word : {JsonTree(nullptr), JsonTree(true), JsonTree(false)}) {
    if ((schema.types & type_of(word)) != 0) add_constant(word);
  }
  if ((schema.types & kInteger) != 0) grammar_.link(add_number(from, schema), end);
  if ((schema.types & kArray) != 0) grammar_.link(add_array(from, schema), end);
  if ((schema.types & kObject) != 0) grammar_.link(add_object(from, schema, nullptr), end);
  if ((schema.types & kString) != 0) {
    for (const StringSyntax& syntax : strings) grammar_.link(add_string(from, schema, syntax), end);
  }
  return end;
}

Node SchemaWriter::add_string(Node from, const Alternative& schema, const StringSyntax& syntax) {
  Budget& budget = grammar_.budget();
  const int64_t least = schema.least("minLength");
  const int64_t most = schema.most("maxLength");
  const CharAutomaton possible = syntax.is_raw ? texts_without({&syntax.closing, 1}, budget) : any_text();
  Node node = grammar_.literal(from, syntax.opening);
  if (const std::optional<CharAutomaton> shapes = string_shapes(schema, budget)) {
    const CharAutomaton texts = with_length(intersection(*shapes, possible, budget), least, most, budget);
    node = characters_.add(node, texts, syntax.quote());
  } else {
    node = characters_.add_counted(node, possible, least, most, syntax.quote());
  }
  return grammar_.literal(node, syntax.closing);
}

Node SchemaWriter::add_number(Node from, const Alternative& schema) {
  const NumberRules rules = number_rules(schema);
  std::string key = fmt::format("{} {}", rules.is_integer, fmt::join(rules.divisors, " "));
  for (const NumberBound& bound : rules.bounds)
    key += fmt::format(",{} {} {}", bound.value, bound.is_lower, bound.is_exclusive);
  const auto [entry, is_new] = number_rules_.try_emplace(key);
  if (is_new) {
    entry->second = grammar_.add_node();
    grammar_.link(characters_.add(entry->second, number_automaton(rules, grammar_.budget())), Grammar::kEnd);
  }
  return grammar_.call(from, entry->second);
}

Node SchemaWriter::add_array(Node from, const Alternative& schema) {
  const int64_t least = schema.least("minItems");
  const int64_t most = schema.most("maxItems");
  const int64_t prefix = std::max<int64_t>(schema.prefix_length(), 1);
  const Node last = grammar_.add_node();
  Node node = grammar_.literal(from, "[");
  for (int64_t index = 0; index < prefix && index <= most; ++index) {
    if (index >= least) grammar_.link(node, last);
    node = grammar_.call(grammar_.literal(node, index > 0 ? style_.values.comma : ""), rule_for(schema.of_item(index)));
  }
  if (most >= prefix) {
    const Node another = grammar_.add_node();
    const Node value = grammar_.literal(another, style_.values.comma);
    grammar_.link(grammar_.call(value, rule_for(schema.of_item(prefix))), Grammar::kEnd);
    grammar_.link(grammar_.repeat(node, another, least - prefix, most - prefix), last);
  }
  return grammar_.literal(last, "]");
}

}  // namespace nybble::grammar
