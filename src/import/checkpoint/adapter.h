// A LoRA adapter's matrices become tensors of the model, so that a saved model keeps them. A layer with the weights W
// then gives W x + up (down x), and W stays as it is, quantised or not.
#pragma once

#include <string_view>

#include "formats/adapter_files.h"
#include "quant/source_tensor.h"

namespace nybble::families {

// After the name of W. The second has the adapter's scale in it.
constexpr const char* kAdapterDown = ".lora_a";
constexpr const char* kAdapterUp = ".lora_b";

// `gguf_architecture` is empty for a Hugging Face folder. Errors name the adapter's file.
void add_adapter(const AdapterFiles& files, std::string_view gguf_architecture, TensorCatalog& tensors);

}  // namespace nybble::families
