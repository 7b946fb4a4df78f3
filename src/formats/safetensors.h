#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "formats/file_opener.h"
#include "formats/json.h"
#include "nybble/tensor.h"

namespace nybble {

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kShardIndexFile = "model.safetensors.index.json";

// Read-only views, perhaps unaligned, that keep their files mapped.
using TensorsByName = std::map<std::string, Tensor, std::less<>>;

// Between types and their names, such as "BF16". The first throws for a name that it does not know.
DType safetensors_dtype(std::string_view type);
std::string_view safetensors_name(DType dtype);

// A checkpoint's F8_E4M3 and F8_E8M0 tensors are codes and scales, whose meaning its config.json gives.
enum class ByteFloats : uint8_t { refused, as_uint8 };

// Errors name `file`.
TensorsByName read_safetensors(const Blob& file, ByteFloats byte_floats = ByteFloats::refused);

// A Hugging Face folder's weights: model.safetensors, else the shards that model.safetensors.index.json lists.
TensorsByName read_checkpoint(const FileOpener& open);
// The same from another file or index, whose name is the value of config.json's transformers_weights.
TensorsByName read_checkpoint(const FileOpener& open, const Json& file_name);

}  // namespace nybble
