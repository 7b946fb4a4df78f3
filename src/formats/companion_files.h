#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "formats/json.h"
#include "formats/model_source.h"

namespace nybble {

// The one companion that comes from `quantize`, and not from the source: an object of the options that it keeps.
constexpr const char* kSavedOptionsFile = "nybble.json";

// What a GGUF model's `open_config` calls its vision projector, whatever that file's own name is.
constexpr const char* kProjectorFile = "mmproj.gguf";
constexpr std::string_view kNoProjector =
    "no projector file was found for it, so it reads no images. If it is a vision-language model, put its projector "
    "beside it, as mmproj-NAME.gguf, where NAME is that of the model's own file.";

// The names that sentence-transformers has given its encoder's settings, in the order in which it tries them. The old
// ones only ever came with a modules.json.
std::span<const char* const> sentence_encoder_files(bool has_modules);

// The files beside a model that say how to use it, by path: its configuration, tokenizer, chat templates, and settings
// for generating, embedding and preparing images. A GGUF file has all that inside it. kSavedOptionsFile is always
// there.
std::map<std::string, Blob> read_companion_files(const ModelSource& source, bool may_take_media);

// Each of those files that is looked for, found or not, up to the first that cannot be read. That error is left to
// whatever needs the file.
using CompanionAnswers = std::map<std::string, std::optional<Blob>>;
CompanionAnswers look_for_companion_files(const ModelSource& source);

// Whether this model was saved by a release that passed over unknown settings in its companions. It ran then, so it
// must run now. A later one has kSavedOptionsFile, and is refused wherever its source would be.
bool tolerates_unknown_settings(const ModelSource& source);

// Nothing if there is no such file.
std::optional<Json> find_json(const FileOpener& open, const std::string& path);

}  // namespace nybble
