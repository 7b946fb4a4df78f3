// Language models, from a Hugging Face folder or a GGUF file.
#pragma once

#include <string_view>
#include <vector>

#include "formats/json.h"
#include "import/import.h"

namespace nybble::language {

// The values of config.json's model_type that `import_folder` takes.
std::vector<std::string_view> model_types();

// Errors name the model.
ImportedModel import_folder(const ModelSource& source, std::string_view model_type, const Json& config,
                            TensorCatalog tensors, const ImportSettings& settings);
ImportedModel import_gguf(const ModelSource& source, const ImportSettings& settings);

}  // namespace nybble::language
