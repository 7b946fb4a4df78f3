#include "nybble/tokenizer.h"

#include "generate/prompter.h"
#include "hub/model_name.h"
#include "nybble/model.h"
#include "runtime/model.h"

namespace nybble {

Tokenizer Tokenizer::load(const std::string& model) {
  return Tokenizer(std::make_shared<const generate::Prompter>(
      open_model_source(model, {.needs_weights = false, .keeps_settings = true})));
}

Tokenizer::Tokenizer(const Model& model)
    : prompter_(std::make_shared<const generate::Prompter>(model.model_->source())) {}

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special) const {
  return prompter_->tokenizer().encode(text, {.add_special = add_special});
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool spell_special) const {
  return prompter_->tokenizer().decode(ids, spell_special);
}

ChatPrompt Tokenizer::render(const std::vector<Message>& messages, const TemplateOptions& options) const {
  generate::RenderedChat rendered =
      prompter_->render(prompter_->json_of(messages), options, generate::images_of(messages));
  return {std::move(rendered.text), std::move(rendered.prompt.tokens)};
}

int64_t Tokenizer::size() const { return prompter_->tokenizer().size(); }

std::optional<TokenId> Tokenizer::find(std::string_view spelling) const {
  return prompter_->tokenizer().find(spelling);
}

}  // namespace nybble
