#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/json_tree.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace nybble::answers {

// Shows how a chat template writes an assistant's turn, by rendering turns that are made of words it cannot know.
class TemplateProbe {
 public:
  static constexpr std::string_view kContent = "probe_content";

  // The first two must outlive it.
  TemplateProbe(const text::ChatTemplate& chat_template, const text::Tokenizer& tokenizer,
                std::span<const text::TokenId> end_tokens);

  // What follows a user's text when these messages do. Nothing if the template refuses them.
  std::optional<std::string> after_user(const JsonTree& messages, const JsonTree& tools = nullptr) const;
  std::optional<std::string> render(const JsonTree& messages, const JsonTree& tools, bool prompts_answer) const;

  // Whether the template's source has this text, or the vocabulary has it as a token.
  bool knows(std::string_view text) const;
  // Some print a message of any role, though their model has never seen a tool's.
  bool is_about_tools() const { return template_.mentions("tool"); }
  // The part before the first end token.
  std::string_view within_turn(std::string_view text) const;

 private:
  const text::ChatTemplate& template_;
  const text::Tokenizer& tokenizer_;
  std::vector<std::string> turn_ends_;
};

// What lies between the first `before` and the next `after`.
std::optional<std::string> text_between(std::string_view text, std::string_view before, std::string_view after);
// `text` without the start that it shares with `other`. A tag in which they part stays whole.
std::string_view past_common_start(std::string_view text, std::string_view other);

}  // namespace nybble::answers
