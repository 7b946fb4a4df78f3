#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "answers/answer_format.h"
#include "base/fork_safe_mutex.h"
#include "generate/markers.h"
#include "generate/prompt_images.h"
#include "generate/token_rules.h"
#include "grammar/token_index.h"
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
  answers::AnswerRules rules = {};
  // Of the answer. Null if any text will do, or until `constrain` is called.
  std::shared_ptr<const grammar::Grammar> grammar = {};
  // In order. Each stands in the place of as many of the tokens.
  std::vector<PromptImage> images = {};
  // For a model with an encoder, whose `tokens` only start the answer.
  std::shared_ptr<runtime::Encoding> encoding = {};
  // If there is one, it takes the place of the model's TokenRules::constrain. Any thread may be the one to call it.
  std::function<void(const TextSoFar&, std::span<float> logits)> token_rules = {};

  // As a user would count them.
  int64_t given_tokens() const {
    return encoding && encoding->input.dtype() == DType::int64 ? encoding->input.size() : std::ssize(tokens);
  }

  // Makes the grammar, unless there is one. Throws for a schema, pattern or tool that cannot be enforced.
  void constrain(const GenerateOptions& options);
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

  // Those besides the tokenizer's, before any chat.
  void set_end_tokens(std::vector<TokenId> tokens) { end_tokens_ = std::move(tokens); }

  void set_decoder_start(std::optional<TokenId> token) { decoder_start_ = token; }

  const ModelSource& source() const { return source_; }
  const text::Tokenizer& tokenizer() const { return tokenizer_; }

  // Read on first use, so that a template that cannot be rendered spoils nothing else. Throws if there is none.
  const text::ChatTemplate& chat_template() const;

  // These two are made on first use as well.
  std::shared_ptr<const answers::AnswerFormat> answer_format() const;
  const grammar::TokenIndex& token_index() const;
  // Whether a text's first token loses the space in front of it.
  bool drops_first_space() const;

  // A text to be continued: one BOS if the tokenizer adds it, and never an EOS. An encoder's gets both.
  Prompt prompt_for(std::string_view text) const;
  Prompt prompt_for(std::vector<TokenId> tokens) const;

  // Ends with the generation prompt. The template alone decides on BOS.
  RenderedChat render(std::string messages_json, const TemplateOptions& options,
                      std::span<const Image* const> attached = {}) const;
  // The same as a prompt to answer, with tools' calls and results in a form that the template takes. Without a tool
  // choice, dropped tools are refused now or, by `required_openings`, at the first token.
  // An image part has a data URL, or else takes the next of `attached`.
  Prompt prompt_for_chat(std::string messages_json, TemplateOptions options,
                         std::span<const Image* const> attached = {}) const;
  Prompt prompt_for_messages(std::span<const Message> messages, const TemplateOptions& options) const {
    return prompt_for_chat(json_of(messages), options, images_of(messages));
  }

  std::string json_of(std::span<const Message> messages) const;

 private:
  std::shared_ptr<const VisionProcessor> vision_processor() const;

  ModelSource source_;
  std::optional<TokenId> decoder_start_;
  mutable std::shared_ptr<const VisionProcessor> vision_processor_;  // Under the template's mutex.
  text::Tokenizer tokenizer_;
  std::vector<TokenId> end_tokens_;
  mutable ForkSafeMutex template_mutex_;
  mutable std::optional<text::ChatTemplate> template_;
  mutable Markers markers_;  // Set with the template.
  mutable std::shared_ptr<const answers::AnswerFormat> answer_format_;
  mutable ForkSafeMutex index_mutex_;
  mutable std::optional<grammar::TokenIndex> token_index_;
};

}  // namespace nybble::generate
