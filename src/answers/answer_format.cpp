#include "answers/answer_format.h"

#include "answers/call_derivation.h"
#include "answers/known_calls.h"
#include "formats/text.h"

namespace nybble::answers {
namespace {

constexpr std::string_view kProbedContent = TemplateProbe::kContent;

// Many templates never write an answer's reasoning back.
constexpr std::pair<std::string_view, std::string_view> kKnownReasoning[] = {{"[THINK]", "[/THINK]"},
                                                                             {"<|channel>thought", "<channel|>"},
                                                                             {"<|inner_prefix|>", "<|inner_suffix|>"},
                                                                             {"<think>", "</think>"}};

std::optional<std::string> probed_turn(const TemplateProbe& probe, std::string_view reasoning) {
  JsonTree message = {{"role", "assistant"}, {"content", kProbedContent}};
  if (!reasoning.empty()) message["reasoning_content"] = reasoning;
  std::optional<std::string> text = probe.after_user(JsonTree::array({message}));
  return text && contains(*text, kProbedContent) ? text : std::nullopt;
}

// `head` is what the template writes before the reasoning, and `prompt` what it writes before any answer.
std::string opening_for(std::string_view closing, std::string_view head, std::string_view prompt) {
  if (closing.starts_with("</") || closing.starts_with("[/")) return closing.front() + std::string(closing.substr(2));
  if (const std::string_view own = trimmed(past_common_start(head, prompt)); !own.empty()) return std::string(own);
  head = trimmed(head);
  const size_t start = head.find_last_of("<\n");
  return std::string(trimmed(head.substr(start == std::string_view::npos ? 0 : start)));
}

void find_reasoning(const TemplateProbe& probe, std::string_view prompt, AnswerFormat& format) {
  constexpr std::string_view kReasoning = "probe_reasoning";
  const std::string turn = probed_turn(probe, kReasoning).value_or("");
  std::string gap = text_between(turn, kReasoning, kProbedContent).value_or("");
  if (gap.ends_with(format.content_opening)) gap.resize(gap.size() - format.content_opening.size());
  if (!trimmed(gap).empty()) {
    format.reasoning_closing = trimmed(gap);
    format.reasoning_opening = opening_for(format.reasoning_closing, turn.substr(0, turn.find(kReasoning)), prompt);
    format.after_reasoning = gap.substr(gap.find(format.reasoning_closing) + format.reasoning_closing.size());
    const std::string_view own = past_common_start(turn, prompt);
    format.before_reasoning = own.substr(0, own.find_first_not_of(" \n"));
    if (!format.reasoning_opening.empty()) return;
  }
  format.reasoning_closing.clear();
  for (const auto& [opening, closing] : kKnownReasoning) {
    if (!probe.knows(opening) && !probe.knows(closing)) continue;
    format.reasoning_opening = opening;
    format.reasoning_closing = closing;
    format.after_reasoning = "\n\n";
    return;
  }
}

// The tag in which the content stands, if it has one of its own.
void find_content_markers(const TemplateProbe& probe, std::string_view prompt, AnswerFormat& format) {
  const std::optional<std::string> turn = probed_turn(probe, "");
  if (!turn) return;
  const size_t content = turn->find(kProbedContent);
  const std::string_view own = trimmed(past_common_start(std::string_view(*turn).substr(0, content), prompt));
  const bool is_marker = own.starts_with("<|") && own.ends_with("|>") && !contains(lower_case(own), "think");
  // A template may also put instructions before its prompt, and then the turn's own header differs from that.
  const std::string_view rest_of_prompt = past_common_start(prompt, *turn);
  if (!is_marker || !(rest_of_prompt.empty() || contains(lower_case(rest_of_prompt), "think"))) return;
  format.content_opening = own;
  format.content_closing = trimmed(probe.within_turn(std::string_view(*turn).substr(content + kProbedContent.size())));
}

}  // namespace

AnswerFormat AnswerFormat::derive(const TemplateProbe& probe) {
  AnswerFormat format;
  const std::string prompt = probe.after_user(JsonTree::array()).value_or("");
  find_content_markers(probe, prompt, format);
  find_reasoning(probe, prompt, format);
  for (const std::string& marker : {format.content_opening, format.content_closing}) {
    if (!marker.empty()) format.fillers.push_back(marker);
  }
  derive_calls(probe, format);
  add_known_calls(probe, format);

  const JsonTree with_system = {{{"role", "system"}, {"content", kProbedContent}},
                                {{"role", "user"}, {"content", "Hi"}}};
  format.takes_system = contains(probe.render(with_system, nullptr, true).value_or(""), kProbedContent);
  return format;
}

void AnswerRules::follow_prompt(std::string_view prompt) {
  prompt = trimmed(prompt);
  if (format->reasoning_opening.empty()) return;
  // Where reasoning is a message of its own, it ends as every prompt does.
  const bool is_closed = prompt.ends_with(format->reasoning_closing) && format->content_opening.empty();
  if (!is_closed) reasoning = prompt.ends_with(format->reasoning_opening) ? Reasoning::is_open : Reasoning::may_open;
}

void AnswerRules::follow_begun_answer(std::string_view answer) {
  begun = answer;
  if (format->reasoning_opening.empty() || !trimmed(answer).starts_with(format->reasoning_opening)) return;
  const size_t closing = answer.find(format->reasoning_closing);
  if (closing == std::string_view::npos) reasoning = Reasoning::is_open;
  answer.remove_prefix(closing == std::string_view::npos ? answer.size() : closing + format->reasoning_closing.size());
  begun = answer.substr(std::min(answer.find_first_not_of(" \n"), answer.size()));
}

}  // namespace nybble::answers
