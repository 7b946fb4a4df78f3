#pragma once

#include <cstdint>
#include <string_view>

#include "base/mapped_file.h"

namespace nybble {

enum class FileKind : uint8_t {
  onnx,
  onnx_tensor,
  ort,  // What ONNX Runtime converts a model to, for its small builds.
  safetensors,
  gguf,
  pytorch,  // A pickled checkpoint, zipped or not.
  tflite,
  hdf5,
  npy,
  zip,  // An npz is one.
  gzip,
  jpeg,
  png,
  webp,
  other_image,
  json,
  unknown,
};

// Throws, naming the file, if it is what a failed download leaves: nothing, a Git LFS pointer or a web page.
void refuse_placeholder(const Blob& file);

// Tells a file's kind from its first bytes, after refuse_placeholder. The rest of the file may still be damaged.
FileKind sniff(const Blob& file);

// Throws, naming the file, if it is a placeholder or plainly of another kind. One of no known kind is left to its
// reader.
void require_kind(const Blob& file, FileKind expected);

// For messages: "a PNG image".
std::string_view describe(FileKind kind);

}  // namespace nybble
