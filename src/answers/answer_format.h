#pragma once

#include <memory>
#include <string>
#include <vector>

#include "answers/call_format.h"
#include "answers/template_probe.h"
#include "answers/tools.h"

namespace nybble::answers {

// How one model's answers set reasoning, content and tool calls apart, in that order.
struct AnswerFormat {
  // Mostly from what the template writes for an assistant's turn.
  static AnswerFormat derive(const TemplateProbe& probe);

  // Without white space around them. Empty if the model does not reason.
  std::string reasoning_opening;
  std::string reasoning_closing;
  // White space.
  std::string before_reasoning;
  std::string after_reasoning;
  // What the model writes around its content, and other markers that are no part of it.
  std::string content_opening;
  std::string content_closing;
  std::vector<std::string> fillers;
  std::vector<CallFormat> calls;  // At least one.

  // What the template does with a conversation.
  bool takes_system = false;
  bool shows_calls = false;
  bool needs_arguments_as_text = false;
  bool shows_results = false;
};

// What one answer may hold.
struct AnswerRules {
  enum class Reasoning : uint8_t { none, may_open, is_open };

  std::shared_ptr<const AnswerFormat> format = {};  // Null for a text that is no chat.
  Reasoning reasoning = Reasoning::none;
  std::shared_ptr<const std::vector<Tool>> tools = {};  // Null unless some may be called.
  bool must_call = false;
  bool has_one_call = false;
  bool has_structured_content = false;  // A schema or a pattern gives it, so no call can follow it.
  // Of an answer that the caller has begun, the content so far.
  std::optional<std::string> begun = {};

  // Sets `reasoning` and `begun` by the way in which the prompt ends.
  void follow_prompt(std::string_view prompt);
  void follow_begun_answer(std::string_view answer);
};

}  // namespace nybble::answers
