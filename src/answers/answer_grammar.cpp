#include "answers/answer_grammar.h"

#include "grammar/regex.h"

namespace nybble::answers {
namespace {

using grammar::Grammar;
using grammar::Node;

constexpr size_t kLargestSchema = size_t{1} << 20;

class AnswerGrammarWriter {
 public:
  explicit AnswerGrammarWriter(const AnswerRules& rules) : rules_(rules), characters_(*grammar_) {}

  std::shared_ptr<const Grammar> write(std::string_view json_schema, std::string_view regex) {
    const bool is_free = json_schema.empty() && regex.empty() && !rules_.must_call;
    const Node start = add_reasoning(is_free);
    if (is_free) {
      add_free_content(start);
    } else {
      if (!rules_.must_call) add_structured_content(start, json_schema, regex);
      if (rules_.tools && (rules_.must_call || !rules_.begun)) add_leading_calls(start);
    }
    grammar_->finish();
    // A part that no text can satisfy would otherwise just be left out.
    for (const auto& [rule, subject] : required_rules_) {
      if (grammar_->edges(rule).empty()) fail("{}: nothing can match it. Check its types and bounds.", subject);
    }
    return grammar_;
  }

 private:
  Node add_pattern(Node from, std::string_view pattern) {
    return characters_.add(from, regex_automaton(pattern, grammar::RegexScope::whole_text, grammar_->budget()));
  }

  // With the placeholders of a CallFormat.
  Node add_text(Node from, std::string_view text) {
    for (const char& byte : text) {
      if (byte == CallFormat::kId || byte == CallFormat::kNumber) {
        from = add_pattern(from, byte == CallFormat::kId ? "[a-zA-Z0-9]{1,24}" : R"(\d{1,3})");
      } else {
        from = grammar_->literal(from, {&byte, 1});
      }
    }
    return from;
  }

  Node required_rule(std::string subject) {
    return required_rules_.emplace_back(grammar_->add_node(), std::move(subject)).first;
  }

  Node add_reasoning(bool may_end) {
    if (rules_.reasoning == AnswerRules::Reasoning::none) return Grammar::kRoot;
    const AnswerFormat& format = *rules_.format;
    const bool is_open = rules_.reasoning == AnswerRules::Reasoning::is_open;
    Node node = Grammar::kRoot;
    if (!is_open)
      node = grammar_->literal(grammar_->optional_literal(node, format.before_reasoning), format.reasoning_opening);
    node = characters_.add(node, texts_without({&format.reasoning_closing, 1}, grammar_->budget()));
    if (may_end) grammar_->link(node, Grammar::kEnd);
    node = grammar_->optional_literal(grammar_->literal(node, format.reasoning_closing), format.after_reasoning);
    if (!is_open) grammar_->link(Grammar::kRoot, node);
    return node;
  }

  void add_structured_content(Node from, std::string_view json_schema, std::string_view regex) {
    const bool is_wrapped = rules_.format && !rules_.begun;
    const Node start = required_rule(regex.empty() ? "the JSON Schema" : "the regular expression");
    grammar_->link(grammar_->literal(from, is_wrapped ? rules_.format->content_opening : ""), start);
    Node end = Grammar::kEnd;
    if (regex.empty()) {
      if (json_schema.size() > kLargestSchema)
        fail("the JSON Schema is larger than {} bytes. Shorten it.", kLargestSchema);
      const JsonTree schema = read_json_tree(json_schema, "the JSON Schema");
      end = in_context("the JSON Schema",
                       [&] { return grammar::SchemaWriter(*grammar_, characters_, schema, {}).add_value(start); });
    } else {
      end = in_context("the regular expression", [&] { return add_pattern(start, regex); });
    }
    grammar_->link(grammar_->optional_literal(end, is_wrapped ? rules_.format->content_closing : ""), Grammar::kEnd);
  }

  void add_free_content(Node from) {
    grammar::Budget& budget = grammar_->budget();
    std::vector<std::string> anywhere;
    std::vector<std::string> leading;
    if (rules_.reasoning != AnswerRules::Reasoning::none) leading.push_back(rules_.format->reasoning_opening);
    for (const CallFormat& format : rules_.format->calls)
      (format.must_lead ? leading : anywhere).push_back(format.trigger);
    const Node after_text = characters_.add(
        from, intersection(texts_without(anywhere, budget), texts_not_starting_with(leading, budget), budget));
    const Node after_space = add_pattern(from, "[ \t\r\n]*");
    grammar_->link(after_text, Grammar::kEnd);
    for (const CallFormat& format : rules_.format->calls)
      add_calls(format.must_lead ? after_space : after_text, format);
  }

  void add_leading_calls(Node from) {
    for (const CallFormat& format : rules_.format->calls)
      add_calls(grammar_->optional_literal(from, format.opening.substr(0, format.opening.find(format.trigger))),
                format);
  }

  void add_calls(Node from, const CallFormat& format) {
    const Node name = grammar_->add_node();
    const Node after_call = grammar_->add_node();
    grammar_->link(add_text(grammar_->literal(from, format.trigger), format.after_trigger()), name);
    for (const Tool& tool : *rules_.tools) {
      const std::string subject = fmt::format("the parameters of the tool '{}'", tool.name);
      const Node rule = required_rule(subject);
      in_context(subject, [&] {
        grammar_->link(add_arguments(grammar_->literal(rule, tool.name), tool, format), Grammar::kEnd);
      });
      grammar_->link(grammar_->call(name, rule), after_call);
    }
    Node end = add_text(after_call, format.closing);
    if (format.between && !rules_.has_one_call) {
      grammar_->link(add_text(after_call, *format.between), name);
      // Some models end every call with a line break, which must not commit them to another.
      end = add_pattern(end, "[ \n]{0,2}");
    }
    grammar_->link(end, Grammar::kEnd);
  }

  Node add_arguments(Node from, const Tool& tool, const CallFormat& format) {
    grammar::SchemaWriter writer(*grammar_, characters_, tool.parameters, format.schema_style());
    if (format.arguments) return writer.add_arguments(from, *format.arguments);
    const Node object = grammar_->add_node();
    for (const std::string& before : format.before_json) grammar_->link(add_text(from, before), object);
    return writer.add_value(object, grammar::kObject);
  }

  const AnswerRules& rules_;
  std::shared_ptr<Grammar> grammar_ = std::make_shared<Grammar>();
  grammar::CharacterWriter characters_;
  std::vector<std::pair<Node, std::string>> required_rules_;
};

}  // namespace

std::shared_ptr<const Grammar> answer_grammar(const AnswerRules& rules, std::string_view json_schema,
                                              std::string_view regex) {
  if (json_schema.empty() && regex.empty() && !rules.tools) return nullptr;
  return AnswerGrammarWriter(rules).write(json_schema, regex);
}

}  // namespace nybble::answers
