// Reads the files of sentence-transformers into a recipe.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "formats/json.h"
#include "tasks/embedding_recipe.h"

namespace nybble::tasks {

// modules.json, and the files of the modules that follow the encoder.
void read_sentence_modules(const ModelSource& source, EmbeddingRecipe& recipe);

// How a text reaches the encoder: its case, its limit, and the side on which it is cut.
void read_sentence_limits(const ModelSource& source, EmbeddingRecipe& recipe);
// The same, and it refuses an encoder that does more than give its tokens' states.
void read_sentence_encoder(const ModelSource& source, EmbeddingRecipe& recipe);

// Refuses the members of `object` that were not read, and fit none of the `harmless` patterns.
void refuse_unread_members(const ModelSource& source, const Json& object, std::span<const char* const> harmless);

// Reads a setting of which nybble has only one value. Any other is refused.
void require_setting(const Json& object, std::string_view key, std::string_view value);

// A number from 1 up, or kNoLimit if there is none.
int64_t limit_in(const std::optional<Json>& value);

}  // namespace nybble::tasks
