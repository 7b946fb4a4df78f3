// The layers of a Hugging Face folder that another tool has quantised.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/json.h"
#include "quant/source_tensor.h"

namespace nybble::families {

struct CodedModule {
  std::shared_ptr<SourceTensor> matrix;  // [outputs, inputs], or that for each expert.
  Shape input_order;                     // Unless empty, the input that each column takes.
  std::vector<std::string> tensor_names;
};

// By the name that the module's float weights would have.
using CodedModules = std::map<std::string, CodedModule>;

// Refuses, by its name, a kind of quantisation that cannot be read. Returns whether there is any.
bool check_quantization(const Json& config);

// Refuses the keys of its quantization_config that may say more than the tensors do.
void refuse_unread_quantization(const Json& config);

// Adds their matrices to `tensors`.
CodedModules find_coded_modules(const Json& config, TensorCatalog& tensors);

}  // namespace nybble::families
