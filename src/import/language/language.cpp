#include "import/language/language.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "formats/saved_model.h"
#include "import/blocks.h"
#include "import/language/decoder.h"
#include "import/language/encoder.h"
#include "import/unread_keys.h"

namespace nybble::language {
namespace {

template <class Settings>
struct Catalogue {
  std::span<const Architecture<Settings, DecoderSpec>> decoders;
  std::span<const Architecture<Settings, EncoderSpec>> encoders;

  std::vector<std::string_view> names() const {
    std::vector<std::string_view> names;
    for (const auto& decoder : decoders) names.push_back(decoder.name);
    for (const auto& encoder : encoders) names.push_back(encoder.name);
    return names;
  }

  ImportedModel import(std::string_view name, const Settings& description, TensorCatalog tensors,
                       const Checkpoint::Wording& wording, const ImportSettings& settings,
                       CodedModules coded = {}) const {
    Builder builder(settings.folder);
    ImportedModel model = {.tensors = std::move(tensors)};
    Checkpoint checkpoint(model.tensors, wording, std::move(coded));
    for (const auto& decoder : decoders) {
      if (decoder.name == name)
        model.decoder = build_decoder(builder, decoder.describe(description, checkpoint), checkpoint);
    }
    for (const auto& encoder : encoders) {
      if (encoder.name != name) continue;
      model.optional_inputs =
          build_encoder(builder, encoder.describe(description, checkpoint), checkpoint, settings.overridden_inputs);
    }
    model.graph = std::move(builder.graph());
    return model;
  }
};

constexpr Checkpoint::Wording kFolderWording = {"config.json", kMismatchRemedy};
constexpr Checkpoint::Wording kGgufWording = {"its metadata",
                                              "Convert the model again, or use its Hugging Face folder."};

Catalogue<Json> folder_catalogue() { return {folder_decoders(), folder_encoders()}; }

// Some errors name their file already.
template <class Work>
ImportedModel naming(const std::string& model, const std::string& file, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(file + ": ")) throw;
    fail("{}: {}", model, error.what());
  }
}

}  // namespace

std::vector<std::string_view> model_types() { return folder_catalogue().names(); }

ImportedModel import_folder(const ModelSource& source, std::string_view model_type, const Json& config,
                            TensorCatalog tensors, const ImportSettings& settings) {
  return naming(source.name, config.file_name(), [&] {
    CodedModules coded = find_coded_modules(config, tensors);
    return folder_catalogue().import(model_type, config, tensors, kFolderWording, settings, std::move(coded));
  });
}

ImportedModel import_gguf(const ModelSource& source, const ImportSettings& settings) {
  const Catalogue<Metadata> catalogue = {gguf_decoders(), gguf_encoders()};
  // From the first part alone, before the others are downloaded.
  const Gguf first = Gguf::parse(source.description());
  const Metadata metadata(first);
  if (first.has("adapter.type")) {
    fail("{}: this is an adapter, not a model. Merge it into its model with llama.cpp's llama-export-lora.",
         source.name);
  }
  if (const auto names = catalogue.names(); std::ranges::count(names, metadata.architecture()) == 0) {
    fail("{}: the architecture '{}' is not supported. Use a GGUF file of one of these: {}.", source.name,
         printable(metadata.architecture()), fmt::join(names, ", "));
  }
  const std::optional<Gguf> gguf =
      source.saved ? std::nullopt : std::optional(Gguf::open(source.file, source.open_beside));
  return naming(source.name, source.file.name, [&] {
    ImportedModel model =
        catalogue.import(metadata.architecture(), metadata, gguf ? gguf_tensors(*gguf) : source.saved->read_tensors(),
                         kGgufWording, settings);
    if (!source.saved) refuse_unread_metadata(first);
    return model;
  });
}

}  // namespace nybble::language
