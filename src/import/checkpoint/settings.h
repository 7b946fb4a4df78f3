// A model's settings, by the names that config.json gives them. A GGUF file's metadata answers to the same names.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "import/checkpoint/rope_settings.h"

namespace nybble::families {

// What a family does about sliding windows where its files do not say.
struct WindowDefaults {
  int64_t window = 0;
  int64_t period = 0;  // Unless 0, the last of every so many layers has none.
  // For a folder, in place of the period.
  std::function<bool(int64_t layer)> has_window = {};
  bool is_used = true;
  bool heeds_layer_types = true;
};

struct Ropes {
  Rope full;
  Rope window;  // For the layers that have one.
  bool turns_neighbours = false;
};

// With a pooler it classifies each text by its first token, and without, each token. The names are as they are stored.
struct Classifier {
  std::string pooler;
  Elementwise activation = {Function::tanh};
  std::string output;
  bool keeps_hidden_state = false;  // As a second output.
};

// `usual` is transformers' default. It is also the answer to a key that GGUF has no name for.
class Settings {
 public:
  virtual ~Settings() = default;

  // From 1 to `most`.
  virtual int64_t size(std::string_view key, int64_t usual, int64_t most = kLargestSize) const = 0;
  // The same, or 0 for a setting that is turned off with null or 0.
  virtual int64_t count(std::string_view key, int64_t usual, int64_t most = kLargestSize) const = 0;
  // Positive, and finite as a float.
  virtual double positive(std::string_view key, double usual) const = 0;
  // The same, or 0 for a setting that is turned off with null or 0.
  virtual double amount(std::string_view key, double usual) const = 0;
  virtual bool flag(std::string_view key, bool usual = false) const = 0;
  // For each layer, from a list or else from a period whose last layer lacks the property.
  virtual std::vector<bool> pattern(std::string_view list_key, std::string_view period_key, int64_t usual_period,
                                    int64_t layers) const = 0;

  // The folder's config.json, for settings that GGUF leaves to the architecture's name. A GGUF file gives an empty one.
  const Json& config() const { return config_; }
  // From here on, keys are those of this member.
  void descend(std::string_view key) {
    is_tied_outside_ = config_.get_or("tie_word_embeddings", false);
    config_ = config_.at(key);
  }
  Elementwise activation(std::string_view key, const char* usual, std::string_view remedy = kDecoderRemedy) const {
    return activation_named(config_.get_or<std::string>(key, usual), remedy);
  }

  // The same, for an encoder whose GGUF file may state it too.
  virtual Elementwise stated_activation(std::string_view key, const char* usual) const {
    return activation(key, usual, kExportRemedy);
  }

  // Whether a decoder's rows see those after them too. This and the next throw for a kind that is not supported.
  virtual bool is_bidirectional(bool may_be) const = 0;
  virtual void require_encoder(bool has_position_table) const = 0;

  // For a family whose tensors tell which kind each layer is.
  void require_layer_types(std::string_view key, std::initializer_list<std::string_view> known) const;
  // For a family whose blocks have only one activation, under these names.
  void require_activation(std::string_view key, std::initializer_list<std::string_view> known) const;
  // Whether the embedding may be the output layer too. A multimodal model may say so outside its text_config.
  bool is_tied(bool usual) const { return flag("tie_word_embeddings", usual) || is_tied_outside_; }

  virtual int64_t key_heads(int64_t heads, int64_t usual) const = 0;
  // A `usual` of 0, here and above, shares the width among the heads and gives each its own keys.
  virtual int64_t head_size(int64_t width, int64_t heads, int64_t usual) const = 0;
  virtual float score_scale(float usual) const = 0;
  // For each layer; 0 for none.
  virtual std::vector<int64_t> windows(int64_t layers, const WindowDefaults& usual) const = 0;
  virtual Ropes ropes(int64_t head_size, int64_t context, const RopeDefaults& usual) const = 0;
  // An encoder's head, if it has one. `of_texts` is the family's for classifying whole texts.
  virtual std::optional<Classifier> classifier(const Classifier& of_texts) const = 0;
  // What a decoder is for. Unless it generates, it has no output layer and reads whole texts.
  enum class Task : uint8_t { generate, embed, classify_texts, classify_tokens };
  virtual Task task() const = 0;

 protected:
  explicit Settings(Json config) : config_(std::move(config)) {}

 private:
  Json config_;
  bool is_tied_outside_ = false;
};

// The checkpoint must outlive them. `has_pooling` says that sentence-transformers' files make it an embedder.
std::unique_ptr<Settings> folder_settings(const Json& config, const Checkpoint& checkpoint, bool has_pooling);
std::unique_ptr<Settings> gguf_settings(const Metadata& metadata, Checkpoint& checkpoint, bool has_permuted_heads);

// Whether the layer is not the last of a period. With a period of 0, none is.
inline bool is_inside_period(int64_t layer, int64_t period) { return period <= 0 || (layer + 1) % period != 0; }

}  // namespace nybble::families
