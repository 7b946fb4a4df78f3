#pragma once

#include "formats/json.h"
#include "formats/safetensors.h"
#include "quant/source_tensor.h"

namespace nybble::saved {

// The tensors that a saved model's manifest lists, as views of its arrays. Errors name the file.
TensorCatalog read_manifest(const Json& manifest, const TensorsByName& arrays);

}  // namespace nybble::saved
