#include "answers/template_probe.h"

#include <algorithm>

#include "base/error.h"
#include "text/utf8.h"

namespace nybble::answers {

TemplateProbe::TemplateProbe(const text::ChatTemplate& chat_template, const text::Tokenizer& tokenizer,
                             std::span<const text::TokenId> end_tokens)
    : template_(chat_template), tokenizer_(tokenizer) {
  for (const text::TokenId token : end_tokens) turn_ends_.push_back(tokenizer.bytes_of(token));
  std::erase(turn_ends_, "");
}

std::optional<std::string> TemplateProbe::render(const JsonTree& messages, const JsonTree& tools,
                                                 bool prompts_answer) const {
  try {
    return template_.render({json_text(messages), json_text(tools), "{}", prompts_answer}).text;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::string> TemplateProbe::after_user(const JsonTree& messages, const JsonTree& tools) const {
  constexpr std::string_view kQuestion = "probe_question";
  JsonTree all = JsonTree::array({{{"role", "user"}, {"content", kQuestion}}});
  all.insert(all.end(), messages.begin(), messages.end());
  const std::optional<std::string> text = render(all, tools, /*prompts_answer=*/messages.empty());
  const size_t question = text ? text->rfind(kQuestion) : std::string::npos;
  return question != std::string::npos ? std::optional(text->substr(question + kQuestion.size())) : std::nullopt;
}

bool TemplateProbe::knows(std::string_view text) const { return template_.mentions(text) || tokenizer_.find(text); }

std::string_view TemplateProbe::within_turn(std::string_view text) const {
  for (const std::string& end : turn_ends_) text = text.substr(0, text.find(end));
  return text;
}

std::optional<std::string> text_between(std::string_view text, std::string_view before, std::string_view after) {
  const size_t first = text.find(before);
  if (first == std::string_view::npos) return std::nullopt;
  text.remove_prefix(first + before.size());
  const size_t end = text.find(after);
  return end != std::string_view::npos ? std::optional(std::string(text.substr(0, end))) : std::nullopt;
}

std::string_view past_common_start(std::string_view text, std::string_view other) {
  size_t shared = std::ranges::mismatch(text, other).in1 - text.begin();
  while (shared > 0 && shared < text.size() && text::is_continuation_byte(text[shared])) --shared;
  const size_t bracket = text.substr(0, shared).find_last_of("<>[]\n");
  const bool is_in_tag = bracket != std::string_view::npos && (text[bracket] == '<' || text[bracket] == '[');
  return text.substr(is_in_tag ? bracket : shared);
}

}  // namespace nybble::answers
