#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "generate/markers.h"
#include "nybble/generation.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace nybble::generate {

struct Prompt {
  std::vector<TokenId> tokens;
  // What follows starts a text of its own, so a tokenizer's space in front of the first word is dropped.
  bool ends_before_text = false;
  // The special tokens that the answer spells out.
  std::vector<TokenId> markers;
  // Not empty if the template dropped the caller's tools. Only a model that knows them by heart can then answer
  // rightly, and it shows that by opening a call with one of these.
  std::vector<TokenId> required_openings;

  // Throws unless the answer may begin so.
  void check_first_token(TokenId token, std::string_view model_name) const;
};

struct RenderedChat {
  std::string text;
  Prompt prompt;
  bool drops_tools = false;  // The text is the same without them.
};

// Turns texts and chats into a model's tokens. It needs no weights. Any thread may use it.
class Prompter {
 public:
  explicit Prompter(ModelSource source);

  const ModelSource& source() const { return source_; }
  const text::Tokenizer& tokenizer() const { return tokenizer_; }

  // Read on first use, so that a template that cannot be rendered spoils nothing else. Throws if there is none.
  const text::ChatTemplate& chat_template() const;

  // A text to be continued: one BOS if the tokenizer adds it, and never an EOS.
  Prompt prompt_for(std::string_view text) const;
  Prompt prompt_for(std::vector<TokenId> tokens) const;

  // Ends with the generation prompt. The template alone decides on BOS.
  RenderedChat render(std::string messages_json, const TemplateOptions& options) const;
  // The same as a prompt to answer. Dropped tools are refused now or, by `required_openings`, at the first token.
  Prompt prompt_for_chat(std::string messages_json, const TemplateOptions& options) const;

  std::string json_of(std::span<const Message> messages) const;

 private:
  ModelSource source_;
  text::Tokenizer tokenizer_;
  mutable ForkSafeMutex template_mutex_;
  mutable std::optional<text::ChatTemplate> template_;
  mutable Markers markers_;  // Set with the template.
};

}  // namespace nybble::generate
