// Models that a family builds: those of Hugging Face folders and GGUF files. Errors name the model.
#pragma once

#include "import/import.h"

namespace nybble::families {

ImportedModel import_folder(const ModelSource& source, const ImportSettings& settings);
ImportedModel import_gguf(const ModelSource& source, const ImportSettings& settings);

}  // namespace nybble::families
