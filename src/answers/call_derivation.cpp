#include "answers/call_derivation.h"

#include <cctype>

#include "answers/answer_parser.h"
#include "formats/text.h"

namespace nybble::answers {
namespace {

// The keys are in alphabetical order, since some templates sort them.
constexpr std::string_view kFirstTool = "probe_first", kSecondTool = "probe_second";
constexpr std::string_view kTextKey = "probe_a", kNumberKey = "probe_b", kLastKey = "probe_c", kInnerKey = "probe_y",
                           kLastInnerKey = "probe_z";
constexpr std::string_view kText = "probe_text", kNumber = "90617", kLastNumber = "82735";
constexpr std::string_view kIds[] = {"idprobe0a", "idprobe0b"};  // Mistral's need nine letters or digits.

JsonTree flat_arguments() {
  return {{kTextKey, kText}, {kNumberKey, JsonTree::parse(kNumber)}, {kLastKey, JsonTree::parse(kLastNumber)}};
}

JsonTree nested_arguments() { return {{"probe_d", {{kInnerKey, kText}, {kLastInnerKey, JsonTree::array({1, true})}}}}; }

JsonTree probed_tools() {
  const auto typed = [](const char* type) { return JsonTree{{"type", type}, {"description", "A value"}}; };
  const JsonTree parameters = {{"type", "object"},
                               {"properties",
                                {{kTextKey, typed("string")},
                                 {kNumberKey, typed("integer")},
                                 {kLastKey, typed("integer")},
                                 {"probe_d", typed("object")}}},
                               {"required", JsonTree::array()}};
  JsonTree tools;
  for (const std::string_view name : {kFirstTool, kSecondTool})
    tools.push_back(
        {{"type", "function"}, {"function", {{"name", name}, {"description", "A tool"}, {"parameters", parameters}}}});
  return tools;
}

std::string with_placeholders(std::string text) {
  for (const std::string_view id : kIds) {
    if (const size_t at = text.find(id); at != std::string::npos) text.replace(at, id.size(), 1, CallFormat::kId);
  }
  for (size_t at = 1; at < text.size(); ++at) {
    const bool is_number =
        std::isdigit(static_cast<uint8_t>(text[at])) != 0 && (text[at - 1] == '"' || text[at - 1] == ':');
    if (is_number) text[at] = CallFormat::kNumber;
  }
  return text;
}

std::string without_prefix(std::string_view text, std::string_view prefix) {
  return std::string(text.substr(text.starts_with(prefix) ? prefix.size() : 0));
}

std::string without_suffix(std::string_view text, std::string_view suffix) {
  return std::string(text.substr(0, text.size() - (text.ends_with(suffix) ? suffix.size() : 0)));
}

// Each gap is empty if the template lacks one of the words. The last check then fails.
std::string gap(std::string_view text, std::string_view before, std::string_view after) {
  return with_placeholders(text_between(text, before, after).value_or(""));
}

std::string after(std::string_view text, std::string_view word) {
  const size_t at = text.rfind(word);
  return at == std::string_view::npos ? "" : with_placeholders(std::string(text.substr(at + word.size())));
}

class CallDeriver {
 public:
  CallDeriver(const TemplateProbe& probe, AnswerFormat& format) : probe_(probe), format_(format) {
    const JsonTree plain = {{"role", "assistant"}, {"content", TemplateProbe::kContent}};
    head_ = probe.after_user(JsonTree::array({plain}), tools_).value_or("");
    head_.resize(std::min(head_.find(TemplateProbe::kContent), head_.size()));
  }

  void run() {
    if (written({flat_arguments()}).empty()) format_.needs_arguments_as_text = true;
    const std::string one = written({flat_arguments()});
    format_.shows_calls = !one.empty();
    if (one.empty()) format_.needs_arguments_as_text = false;
    format_.shows_results = probe_.is_about_tools() && shows_results();
    if (one.empty()) return;

    const std::string two = written({flat_arguments(), flat_arguments()});
    CallFormat calls = {.opening = with_placeholders(one.substr(0, one.find(kFirstTool))),
                        .closing = after(one, kLastNumber)};
    if (contains(two, kSecondTool)) calls.between = gap(two, kLastNumber, kSecondTool);
    is_json(one) ? read_json_syntax(one, calls) : read_own_syntax(one, calls);
    calls.closing.erase(calls.closing.find_last_not_of(" \n") + 1);
    calls.find_trigger();
    if (calls.trigger.empty()) return;
    if (calls.between && !reads_back(calls, {flat_arguments(), nested_arguments()})) calls.between.reset();
    if (reads_back(calls, {flat_arguments()}) && reads_back(calls, {nested_arguments()})) format_.calls = {calls};
  }

 private:
  using Calls = std::vector<JsonTree>;

  JsonTree message_with(const Calls& calls) const {
    JsonTree message = {{"role", "assistant"}, {"content", ""}};
    for (size_t index = 0; index < calls.size(); ++index) {
      const JsonTree function = {
          {"name", index == 0 ? kFirstTool : kSecondTool},
          {"arguments",
           format_.needs_arguments_as_text ? JsonTree(json_text(calls[index], ", ", ": ")) : calls[index]}};
      message["tool_calls"].push_back({{"id", kIds[index]}, {"type", "function"}, {"function", function}});
    }
    return message;
  }

  // What the model would write for calls with these arguments. Empty if the template does not say.
  std::string written(std::initializer_list<JsonTree> calls) const {
    const std::string turn = probe_.after_user(JsonTree::array({message_with(calls)}), tools_).value_or("");
    std::string_view text = past_common_start(turn, head_);
    const size_t name = text.find(kFirstTool);
    if (name == std::string_view::npos) return "";
    const std::string_view closing = format_.reasoning_closing;
    const size_t reasoning_end = closing.empty() ? name : text.find(closing);
    if (reasoning_end < name) text.remove_prefix(reasoning_end + closing.size());
    return std::string(probe_.within_turn(text));
  }

  bool shows_results() const {
    const JsonTree call =
        format_.shows_calls ? message_with({flat_arguments()}) : JsonTree{{"role", "assistant"}, {"content", "A call"}};
    const JsonTree result = {
        {"role", "tool"}, {"tool_call_id", kIds[0]}, {"name", kFirstTool}, {"content", "probe_result"}};
    return contains(probe_.after_user({call, result}, tools_).value_or(""), "probe_result");
  }

  static bool is_json(std::string_view one) {
    const std::string start = gap(one, kFirstTool, kTextKey);
    return trimmed(without_suffix(start, "\"")).ends_with('{') && gap(one, kTextKey, kText).starts_with("\":");
  }

  static void read_json_syntax(std::string_view one, CallFormat& calls) {
    const std::string start = gap(one, kFirstTool, kTextKey);
    calls.before_json = {start.substr(0, start.rfind('{'))};
    if (gap(one, kTextKey, kText) == R"(":")") calls.values = {.comma = ",", .colon = ":"};
    const auto drop_brace = [](std::string& text) { text.erase(0, text.find('}') + 1); };
    drop_brace(calls.closing);
    if (calls.between) drop_brace(*calls.between);
  }

  void read_own_syntax(std::string_view one, CallFormat& calls) const {
    grammar::ArgumentSyntax syntax = {.opening = gap(one, kFirstTool, kTextKey),
                                      .separator = gap(one, kNumber, kLastKey),
                                      .before_value = gap(one, kNumberKey, kNumber)};
    std::string quote = without_suffix(gap(one, kText, kNumberKey), syntax.separator);
    const bool is_raw = quote.size() != 1;
    if (quote.empty()) {
      quote = syntax.after_value = syntax.separator.substr(0, syntax.separator.find('>') + 1);
      syntax.separator.erase(0, quote.size());
      calls.closing = without_prefix(calls.closing, quote);
      if (calls.between) calls.between = without_prefix(*calls.between, quote);
    }
    if (quote.empty() || syntax.before_value.empty()) return calls.opening.clear();
    syntax.strings = {{gap(one, kTextKey, kText), quote, is_raw}};
    if (!is_raw) syntax.strings.push_back(other_quote(quote, syntax.before_value));
    if (!syntax.after_value.empty() && probe_.knows("<![CDATA["))
      syntax.strings.push_back({syntax.strings.front().opening + "<![CDATA[", "]]>" + quote, is_raw});
    syntax.empty = without_suffix(after(written({JsonTree::object()}), kFirstTool), calls.closing);
    calls.arguments = std::move(syntax);
    calls.values = nested_syntax();
  }

  static grammar::StringSyntax other_quote(std::string_view quote, const std::string& before) {
    const std::string other = quote == "'" ? "\"" : "'";
    return {before + other, other};
  }

  grammar::ValueSyntax nested_syntax() const {
    const std::string text = written({nested_arguments()});
    std::string key_quote = gap(text, "probe_d", kInnerKey);
    key_quote.erase(0, key_quote.rfind('{') + 1);
    const std::string colon_and_quote = without_prefix(gap(text, kInnerKey, kText), key_quote);
    const bool has_spaces = colon_and_quote.starts_with(": ");
    grammar::ValueSyntax values = {.comma = has_spaces ? ", " : ",",
                                   .colon = has_spaces ? ": " : ":",
                                   .has_bare_keys = key_quote.empty(),
                                   .has_python_words = true};
    const std::string quote = without_prefix(colon_and_quote, values.colon);
    if (quote == "'") values.strings.push_back({quote, quote});
    if (quote.size() > 1) values.strings = {{quote, quote, /*is_raw=*/true}};
    const std::string reversed = written({JsonTree{{kLastKey, 1}, {kNumberKey, 2}}});
    values.sorts_keys = reversed.find(kNumberKey) < reversed.find(kLastKey);
    return values;
  }

  bool reads_back(const CallFormat& calls, std::initializer_list<JsonTree> arguments) const {
    AnswerParser parser({.format = std::make_shared<const AnswerFormat>(AnswerFormat{.calls = {calls}}),
                         .tools = std::make_shared<const std::vector<Tool>>(tools_in(tools_))});
    Generation piece = {.text = written(arguments), .finish_reason = FinishReason::stop};
    parser.split(piece);
    const auto is_same = [](const ToolCall& call, const JsonTree& given) {
      return JsonTree::parse(call.arguments, nullptr, /*allow_exceptions=*/false) == given;
    };
    return std::ranges::equal(piece.tool_calls, arguments, is_same);
  }

  const TemplateProbe& probe_;
  AnswerFormat& format_;
  JsonTree tools_ = probed_tools();
  std::string head_;  // What comes before an answer's content.
};

}  // namespace

void derive_calls(const TemplateProbe& probe, AnswerFormat& format) { CallDeriver(probe, format).run(); }

}  // namespace nybble::answers
