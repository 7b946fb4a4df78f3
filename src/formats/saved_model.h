// Reads .nyb files.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/fork_safe_mutex.h"
#include "formats/model_source.h"
#include "formats/safetensors.h"
#include "quant/source_tensor.h"

namespace nybble {

// Whether the file is a saved model, or what is left of one.
bool is_saved_model(const Blob& file);

// Nothing is handed out before its checksum is verified. Threads may share it. Errors name the file.
class SavedModel {
 public:
  // Reads only the header. Refuses a file that is cut, or of a newer version.
  explicit SavedModel(Blob file);

  ModelSource::Kind source_kind() const { return source_kind_; }

  // One of the files that lay beside the source, such as tokenizer.json.
  std::optional<Blob> open(const std::string& path) const;
  // The source's ONNX graph or GGUF metadata.
  Blob description() const;
  // Verifies the whole file.
  TensorCatalog read_tensors() const;

 private:
  struct Arrays {
    TensorsByName tensors;
    std::map<std::string, std::string> checksums;
  };

  const Arrays& arrays() const;
  void verify(const std::string& array) const;
  std::optional<Blob> open_array(const std::string& array, std::string blob_name) const;

  Blob file_;
  ModelSource::Kind source_kind_;
  std::string checksums_;
  mutable ForkSafeMutex mutex_;
  mutable std::optional<Arrays> arrays_;
};

}  // namespace nybble
