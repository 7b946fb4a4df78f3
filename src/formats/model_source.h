#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "formats/file_opener.h"

namespace nybble {

class SavedModel;

// Where a model's files come from. The openers are never null; those of a hub model download on first use.
struct ModelSource {
  enum class Kind : uint8_t { onnx, hugging_face, gguf };

  Kind kind = Kind::onnx;
  std::string name;  // What messages call the model.
  Blob file;         // The ONNX or GGUF file (a split model's first part); empty for a Hugging Face folder.
  // Opens what lies beside the file (beside a link, not its target), or in the Hugging Face folder.
  FileOpener open_beside;
  // Opens config.json and its like: beside the model, else at the root of the folder or repository that was named.
  FileOpener open_config;
  // Set for a .nyb file. Then `file` is that, `kind` is that of its source, and the openers give the files inside it.
  std::shared_ptr<const SavedModel> saved;
  bool downloads = false;  // Whether the openers go to the hub.
  // Throws if `file` has been written to since it was mapped, when reading it could end the process.
  std::function<void()> require_unchanged = [] {};
  std::optional<Blob> kept_description;

  // The ONNX file or a GGUF file's metadata, or what a saved model keeps of them.
  Blob description() const;
};

// Whether `path` is the one file that holds a local model's weights, or its ONNX graph.
bool is_model_file(const ModelSource& source, const std::filesystem::path& path);

// Throws if this thread's OutputGuard covers the model's file or a companion file, whether or not the work reads it.
void check_against_output(const ModelSource& source);

// `model` is an ONNX, GGUF or .nyb file, or safetensors whose config.json `companions` opens. `companions` may be null.
ModelSource model_source_from_memory(Blob model, FileOpener companions);

}  // namespace nybble
