#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/export.h"
#include "nybble/generation.h"
#include "nybble/model.h"
#include "nybble/tokenizer.h"

namespace nybble {

namespace llm {
class Chat;
}

/// A chat that keeps its messages and its KV cache, so that each turn reads only what is new. It keeps its model alive.
/// Use it from one thread at a time.
class NYBBLE_API Conversation {
 public:
  Conversation(Conversation&&) noexcept;
  Conversation& operator=(Conversation&&) noexcept;
  ~Conversation();

  /// Adds a user's message and the answer to it. If it throws, as for a prompt past the context, or is cancelled before
  /// the first token, it adds neither.
  Generation send(std::string text, const GenerateOptions& options = {});
  /// The same for any role, such as a tool's result.
  Generation send_message(Message message, const GenerateOptions& options = {});

  /// They may be edited between turns. The cache is kept up to the first token that changed.
  std::vector<Message>& messages();
  const std::vector<Message>& messages() const;

 private:
  friend class LanguageModel;
  explicit Conversation(std::unique_ptr<llm::Chat> chat);

  std::unique_ptr<llm::Chat> chat_;
};

/// A model that generates text, with its tokenizer. Copies share it, and any number of threads may generate at once.
/// It keeps the KV cache of its latest calls, one for each that ran at the same time, and reuses whatever prefix a new
/// prompt shares with one. That never changes a CPU's results. Every function reports failure by throwing an Error.
class NYBBLE_API LanguageModel {
 public:
  /// `model` is a GGUF file, a Hugging Face folder, or "hf:owner/name[@revision][:file]". Only that last goes online.
  static LanguageModel load(const std::string& model, const Options& options = {});

  /// Shares the weights of a model that is loaded already, perhaps from memory.
  explicit LanguageModel(const Model& model);

  /// Continues a text, with no chat template. An empty one starts from BOS.
  Generation generate(std::string_view prompt, const GenerateOptions& options = {}) const;
  /// Continues exactly these tokens.
  Generation generate_from_tokens(std::vector<TokenId> prompt, const GenerateOptions& options = {}) const;

  /// Gives the assistant's next message. Throws if the model has no chat template.
  Generation chat(const std::vector<Message>& messages, const GenerateOptions& options = {},
                  const TemplateOptions& template_options = {}) const;
  /// The same for a JSON list of messages, as OpenAI's API takes it. Content may be text, text parts or null.
  Generation chat_json(std::string messages, const GenerateOptions& options = {},
                       const TemplateOptions& template_options = {}) const;

  /// `history` may hold a system prompt, or a whole chat to go on with.
  Conversation conversation(std::vector<Message> history = {}, TemplateOptions template_options = {}) const;

  Tokenizer tokenizer() const;
  /// For a Decoder or a Session.
  Model model() const;
  /// The most tokens that a prompt and its continuation may have together.
  int64_t context() const;
  /// The tokens at which a text ends.
  std::span<const TokenId> end_tokens() const;

 private:
  class __attribute__((visibility("hidden"))) Shared;
  explicit LanguageModel(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  std::shared_ptr<Shared> shared_;
};

}  // namespace nybble
