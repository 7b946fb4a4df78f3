#include "nybble/language_model.h"

#include <algorithm>
#include <mutex>

#include "base/fork_safe_mutex.h"
#include "llm/chat.h"

namespace nybble {

// Lends each call the idle generator whose cache holds most of its prompt.
class LanguageModel::Shared {
 public:
  explicit Shared(llm::TextModel model) : text_model(std::move(model)) {}

  Generation generate(llm::Prompt prompt, const GenerateOptions& options) {
    std::unique_ptr<llm::Generator> generator = take_generator(prompt.tokens);
    Generation result = generator->generate(std::move(prompt), options);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(generator));
    return result;
  }

  const llm::TextModel text_model;

 private:
  std::unique_ptr<llm::Generator> take_generator(std::span<const TokenId> prompt) {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return std::make_unique<llm::Generator>(text_model);
    const auto best =
        std::ranges::max_element(idle_, {}, [&](const auto& idle) { return idle->cached_prefix(prompt); });
    std::unique_ptr<llm::Generator> generator = std::move(*best);
    idle_.erase(best);
    return generator;
  }

  ForkSafeMutex mutex_;
  std::vector<std::unique_ptr<llm::Generator>> idle_;
};

Conversation::Conversation(std::unique_ptr<llm::Chat> chat) : chat_(std::move(chat)) {}
Conversation::Conversation(Conversation&&) noexcept = default;
Conversation& Conversation::operator=(Conversation&&) noexcept = default;
Conversation::~Conversation() = default;

Generation Conversation::send(std::string text, const GenerateOptions& options) {
  return chat_->send({"user", std::move(text)}, options);
}

Generation Conversation::send_message(Message message, const GenerateOptions& options) {
  return chat_->send(std::move(message), options);
}

std::vector<Message>& Conversation::messages() { return chat_->messages; }
const std::vector<Message>& Conversation::messages() const { return chat_->messages; }

LanguageModel LanguageModel::load(const std::string& model, const Options& options) {
  runtime::check_options(options);
  const ModelSource source = open_model_source(model, {.keeps_settings = true});
  llm::TextSetup setup(source);
  return LanguageModel(std::make_shared<Shared>(
      llm::TextModel(std::move(setup), std::make_shared<const runtime::Model>(source, options))));
}

LanguageModel::LanguageModel(const Model& model)
    : shared_(std::make_shared<Shared>(llm::TextModel(llm::TextSetup(model.model_->source()), model.model_))) {}

Generation LanguageModel::generate(std::string_view prompt, const GenerateOptions& options) const {
  return shared_->generate(shared_->text_model.prompter->prompt_for(prompt), options);
}

Generation LanguageModel::generate_from_tokens(std::vector<TokenId> prompt, const GenerateOptions& options) const {
  return shared_->generate(shared_->text_model.prompter->prompt_for(std::move(prompt)), options);
}

Generation LanguageModel::chat(const std::vector<Message>& messages, const GenerateOptions& options,
                               const TemplateOptions& template_options) const {
  return chat_json(shared_->text_model.prompter->json_of(messages), options, template_options);
}

Generation LanguageModel::chat_json(std::string messages, const GenerateOptions& options,
                                    const TemplateOptions& template_options) const {
  return shared_->generate(shared_->text_model.prompter->prompt_for_chat(std::move(messages), template_options),
                           options);
}

Conversation LanguageModel::conversation(std::vector<Message> history, TemplateOptions template_options) const {
  return Conversation(
      std::make_unique<llm::Chat>(shared_->text_model, std::move(history), std::move(template_options)));
}

Tokenizer LanguageModel::tokenizer() const { return Tokenizer(shared_->text_model.prompter); }
Model LanguageModel::model() const { return Model(shared_->text_model.model); }
int64_t LanguageModel::context() const { return shared_->text_model.model->context(); }
std::span<const TokenId> LanguageModel::end_tokens() const { return shared_->text_model.config.end_tokens; }

}  // namespace nybble
