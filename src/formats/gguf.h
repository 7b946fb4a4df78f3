#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file_opener.h"
#include "formats/read_settings.h"
#include "nybble/tensor.h"
#include "quant/block_types.h"

namespace nybble {

struct GgufTensor {
  Shape shape;            // Slowest axis first, as everywhere else in nybble.
  std::string type_name;  // "F16", "Q4_K", "IQ2_XS", ...
  // Floats in their own shape, or else the bytes of the blocks. Absent for a type that nybble does not read.
  std::optional<Tensor> data;
  const BlockType* blocks = nullptr;
};

// A GGUF file's metadata and tensors, as views that keep it mapped. Copies share it. Errors name the file and the key.
class Gguf {
 public:
  // One file. Of a split model, only the first part has the metadata.
  static Gguf parse(const Blob& file);
  // The same with the tensors of all parts, if `file` is one part of a split model.
  static Gguf open(const Blob& file, const FileOpener& open_beside);

  const std::string& name() const;
  bool has(std::string_view key) const;
  bool is_array(std::string_view key) const;
  // A string, or an array of them.
  bool is_text(std::string_view key) const;

  // T is bool, int64_t, double, std::string or std::string_view, or a std::vector of int64_t, double or
  // std::string_view. Integers of any width convert to int64_t, and any number to double.
  template <class T>
  T get(std::string_view key) const;

  template <class T>
  T get_or(std::string_view key, T fallback) const {
    return has(key) ? get<T>(key) : std::move(fallback);
  }

  // The keys that `get` was never asked for, through any copy of this object.
  std::vector<std::string> unread(IsHarmless is_harmless) const;

  const std::map<std::string, GgufTensor, std::less<>>& tensors() const;

  // A GGUF file with the same metadata and no tensors.
  std::string without_tensors() const;

 private:
  struct Contents;
  explicit Gguf(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const Contents> contents_;
  std::shared_ptr<ReadSettings> read_ = std::make_shared<ReadSettings>();
};

// Of a vision projector. One that also has a tower for sound says it apart for each.
inline std::string projector_type(const Gguf& projector) {
  return projector.get_or("clip.vision.projector_type", projector.get_or<std::string>("clip.projector_type", ""));
}

}  // namespace nybble
