#include "nybble/language_model.h"

#include <algorithm>

#include "calibrate/loading.h"
#include "generate/chat.h"
#include "generate/stream.h"
#include "hub/model_name.h"

namespace nybble {
namespace {

ModelSource open_draft(const std::string& name) { return open_model_source(name, {.keeps_settings = true}); }

}  // namespace

Stream::Stream(std::unique_ptr<generate::Stream> stream) : stream_(std::move(stream)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

std::optional<Generation> Stream::next() { return stream_->next(); }
Generation Stream::finish() { return stream_->finish(); }

std::vector<Generation> Stream::finish_all(std::span<Stream> streams) {
  std::vector<generate::Stream*> inner(streams.size());
  std::ranges::transform(streams, inner.begin(), [](const Stream& stream) { return stream.stream_.get(); });
  generate::Stream::finish_all(inner);
  std::vector<Generation> results(streams.size());
  std::ranges::transform(streams, results.begin(), &Stream::finish);
  return results;
}

Conversation::Conversation(std::unique_ptr<generate::Chat> chat) : chat_(std::move(chat)) {}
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
  generate::TextSetup setup(source);
  return LanguageModel(std::make_shared<generate::Engine>(
      generate::TextModel(std::move(setup), calibration::load_model(source, options), open_draft)));
}

LanguageModel::LanguageModel(const Model& model)
    : engine_(std::make_shared<generate::Engine>(
          generate::TextModel(generate::TextSetup(model.model_->source()), model.model_, open_draft))) {}

Stream LanguageModel::stream(std::string_view prompt, const GenerateOptions& options) const {
  return Stream(std::make_unique<generate::Stream>(engine_, engine_->model().prompter->prompt_for(prompt), options));
}

Stream LanguageModel::stream_from_tokens(std::vector<TokenId> prompt, const GenerateOptions& options) const {
  return Stream(
      std::make_unique<generate::Stream>(engine_, engine_->model().prompter->prompt_for(std::move(prompt)), options));
}

Stream LanguageModel::stream_chat(const std::vector<Message>& messages, const GenerateOptions& options,
                                  const TemplateOptions& template_options) const {
  return Stream(std::make_unique<generate::Stream>(
      engine_, engine_->model().prompter->prompt_for_messages(messages, template_options), options));
}

Generation LanguageModel::generate(std::string_view prompt, const GenerateOptions& options) const {
  return stream(prompt, options).finish();
}

Generation LanguageModel::generate_from_tokens(std::vector<TokenId> prompt, const GenerateOptions& options) const {
  return stream_from_tokens(std::move(prompt), options).finish();
}

Generation LanguageModel::chat(const std::vector<Message>& messages, const GenerateOptions& options,
                               const TemplateOptions& template_options) const {
  return stream_chat(messages, options, template_options).finish();
}

Generation LanguageModel::chat_json(std::string messages, const GenerateOptions& options,
                                    const TemplateOptions& template_options) const {
  return chat_json(std::move(messages), options, template_options, {});
}

Generation LanguageModel::chat_json(std::string messages, const GenerateOptions& options,
                                    const TemplateOptions& template_options, const std::vector<Image>& images) const {
  generate::Prompt prompt =
      engine_->model().prompter->prompt_for_chat(std::move(messages), template_options, generate::addresses_of(images));
  return generate::Stream(engine_, std::move(prompt), options).finish();
}

Conversation LanguageModel::conversation(std::vector<Message> history, TemplateOptions template_options) const {
  return Conversation(std::make_unique<generate::Chat>(engine_, std::move(history), std::move(template_options)));
}

Tokenizer LanguageModel::tokenizer() const { return Tokenizer(engine_->model().prompter); }
Model LanguageModel::model() const { return Model(engine_->model().model); }
int64_t LanguageModel::context() const { return engine_->model().model->context(); }
std::span<const TokenId> LanguageModel::end_tokens() const { return engine_->model().config.end_tokens; }

}  // namespace nybble
