#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/export.h"
#include "nybble/generation.h"
#include "nybble/model.h"
#include "nybble/tokenizer.h"

namespace nybble {

namespace generate {
class Chat;
class Engine;
class Stream;
}  // namespace generate

/// A text that is generated as it is read, and at most a few tokens ahead. Destroying it stops it. It keeps its model
/// alive. Use it from one thread at a time.
class NYBBLE_API Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  /// Waits for the next piece, and gives nothing after the last.
  std::optional<Generation> next();
  /// Waits for the rest, and gives the whole text.
  Generation finish();
  /// The same for any number of one model's streams, as a batch. On the CPU each result is what it would be alone.
  static std::vector<Generation> finish_all(std::span<Stream> streams);

 private:
  friend class LanguageModel;
  explicit Stream(std::unique_ptr<generate::Stream> stream);

  std::unique_ptr<generate::Stream> stream_;
};

/// A chat that keeps its messages. It keeps its model alive. Use it from one thread at a time.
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
  explicit Conversation(std::unique_ptr<generate::Chat> chat);

  std::unique_ptr<generate::Chat> chat_;
};

/// A model that generates text, with its tokenizer. Copies share it. Any number of threads may generate at once, and
/// their texts are then batched. It keeps the KV cache of recent texts, and reuses whatever prefix a new prompt shares
/// with one. Neither changes a CPU's results. Every function reports failure by throwing an Error.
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
  /// The same for a JSON list of messages, as OpenAI's API takes it. Content may be text, parts or null. An image
  /// part has a data URL, or is {"type": "image"} and takes the next of `images`.
  Generation chat_json(std::string messages, const GenerateOptions& options = {},
                       const TemplateOptions& template_options = {}) const;
  Generation chat_json(std::string messages, const GenerateOptions& options, const TemplateOptions& template_options,
                       const std::vector<Image>& images) const;

  /// As `generate`, `generate_from_tokens` and `chat`, but the model runs only when the stream is read.
  Stream stream(std::string_view prompt, const GenerateOptions& options = {}) const;
  Stream stream_from_tokens(std::vector<TokenId> prompt, const GenerateOptions& options = {}) const;
  Stream stream_chat(const std::vector<Message>& messages, const GenerateOptions& options = {},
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
  explicit LanguageModel(std::shared_ptr<generate::Engine> engine) : engine_(std::move(engine)) {}

  std::shared_ptr<generate::Engine> engine_;
};

}  // namespace nybble
