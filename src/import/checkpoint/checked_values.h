// Numbers from config.json or GGUF metadata, checked so that absurd ones fail before anything is sized by them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "formats/gguf.h"
#include "formats/json.h"
#include "ir/function.h"

namespace nybble::families {

// Remedies for what a family lacks. An ONNX export cannot generate text.
constexpr std::string_view kExportRemedy = "Export the model to ONNX.";
constexpr std::string_view kDecoderRemedy = "Choose a model without it.";

constexpr int64_t kLargestSize = INT32_MAX;
constexpr int64_t kMostLayers = 4096;
constexpr int64_t kLargestHead = 16384;

// From 1 to `most`.
int64_t size_in(const Json& config, std::string_view key, int64_t fallback, int64_t most = kLargestSize);
// Positive, and finite as a float.
double positive_in(const Json& config, std::string_view key, double fallback);
// The same, or 0 for a setting that is turned off with null or 0.
double amount_in(const Json& config, std::string_view key, double fallback);
// Throws if a setting that nybble lacks is true.
void refuse_flag(const Json& config, std::string_view key, std::string_view remedy);
// Counts as read what an architecture's real files hold to no effect.
void pass_over(const Json& config, std::initializer_list<std::string_view> keys);
// One of transformers' activations, such as "gelu_new".
Elementwise activation_named(std::string_view name, std::string_view remedy);
// Throws unless the heads divide the width into parts of at most kLargestHead.
int64_t head_size_of(int64_t width, int64_t heads);

// The keys of a GGUF file's architecture: "block_count" stands for "llama.block_count". Without a fallback, a key must
// be there.
class Metadata {
 public:
  explicit Metadata(Gguf gguf);

  const std::string& architecture() const { return architecture_; }
  bool has(std::string_view name) const { return gguf_.has(key(name)); }
  bool is_array(std::string_view name) const { return gguf_.is_array(key(name)); }

  // `name`, unless the file has only `other`.
  std::string_view either(std::string_view name, std::string_view other) const {
    return !has(name) && has(other) ? other : name;
  }

  template <class T>
  T get_or(std::string_view name, T fallback) const {
    return gguf_.get_or<T>(key(name), std::move(fallback));
  }

  // As those above.
  int64_t size(std::string_view name, std::optional<int64_t> fallback = {}, int64_t most = kLargestSize) const;
  double positive(std::string_view name, std::optional<double> fallback = {}) const;
  double amount(std::string_view name, double fallback = 0) const;

  // Throws "model.gguf: 'llama.block_count' must be `expected`. ..."
  [[noreturn]] void refuse(std::string_view name, std::string_view expected) const;

 private:
  std::string key(std::string_view name) const { return architecture_ + "." + std::string(name); }

  Gguf gguf_;
  std::string architecture_;
};

}  // namespace nybble::families
