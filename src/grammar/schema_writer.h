#pragma once

#include <map>
#include <span>

#include "grammar/characters.h"
#include "grammar/schema_reader.h"
#include "grammar/value_syntax.h"

namespace nybble::grammar {

struct SchemaStyle {
  ValueSyntax values = {};
  // A small object's members may come in any order. Otherwise they follow the schema, which fixes more of the text.
  bool takes_any_order = false;
  bool ignores_unknown_keywords = false;
};

// Adds the values of one JSON Schema to a grammar. Every text that it adds is valid. The reverse does not hold: white
// space is fixed, and an object that names its properties has others only if `additionalProperties` says so.
class SchemaWriter {
 public:
  // The first three must outlive it.
  SchemaWriter(Grammar& grammar, CharacterWriter& characters, const JsonTree& schema, SchemaStyle style);

  // Each gives the node at which its part ends.
  Node add_value(Node from, Types types = kAnyType);
  Node add_arguments(Node from, const ArgumentSyntax& syntax);
  Node add_property_value(Node from, std::string_view key, Types types);

  Types property_types(std::string_view key);

 private:
  struct Member {
    Node rule;
    bool is_required;
  };
  // The texts around and between an object's members.
  struct Punctuation {
    std::string empty, opening, separator, closing;
  };

  Node rule_for(const Schemas& schemas);
  void write_pending_rules();
  Node add_alternatives(Node from, const Schemas& schemas, Types types, std::span<const StringSyntax> strings);
  Node add_alternative(Node from, const Alternative& schema, std::span<const StringSyntax> strings);
  Node add_string(Node from, const Alternative& schema, const StringSyntax& syntax);
  Node add_number(Node from, const Alternative& schema);
  Node add_array(Node from, const Alternative& schema);

  // `arguments` is null for a JSON object.
  Node add_object(Node from, const Alternative& schema, const ArgumentSyntax* arguments);
  Node add_member_value(Node from, const Schemas& schemas, const ArgumentSyntax* arguments);
  std::vector<std::string> member_names(const Alternative& schema) const;
  Node named_member_rule(const Alternative& schema, const std::string& name, const ArgumentSyntax* arguments);
  Node other_member_rule(const Alternative& schema, std::span<const std::string> names,
                         const ArgumentSyntax* arguments);
  // Both give where the text has no member, and where it has some.
  std::pair<Node, Node> add_in_order(Node from, std::span<const Member> members, const Punctuation& punctuation);
  std::pair<Node, Node> add_in_any_order(Node from, std::span<const Member> members, const Punctuation& punctuation);

  Grammar& grammar_;
  CharacterWriter& characters_;
  SchemaStyle style_;
  SchemaReader reader_;
  std::map<Schemas, Node> rules_;
  std::vector<Schemas> pending_;
  std::map<std::string, Node> number_rules_;
};

}  // namespace nybble::grammar
