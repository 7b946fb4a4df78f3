#include "formats/adapter_files.h"

#include "base/error.h"

namespace nybble {

std::optional<AdapterFiles> find_peft_adapter(const FileOpener& open, const std::string& place) {
  std::optional<Blob> config = open("adapter_config.json");
  if (!config) return std::nullopt;
  std::optional<Blob> weights = open("adapter_model.safetensors");
  if (!weights) {
    fail(
        "{}: it has adapter_config.json but no adapter_model.safetensors. Download that too, or if there is an "
        "adapter_model.bin, save the adapter again with PEFT.",
        place);
  }
  return AdapterFiles{*std::move(weights), std::move(config)};
}

std::optional<AdapterFiles> open_adapter(const std::string& path) {
  if (path.empty()) return std::nullopt;
  std::filesystem::path folder = path;
  if (std::error_code left_to_map_file; !std::filesystem::is_directory(folder, left_to_map_file)) {
    Blob file = map_file(path);
    if (file.text().starts_with("GGUF")) return AdapterFiles{std::move(file), {}};
    if (!folder.filename().string().starts_with("adapter_"))
      fail("{}: this is not an adapter. Give --lora a GGUF file, or the folder that PEFT saved.", path);
    folder = folder.parent_path();
  }
  std::optional<AdapterFiles> files = find_peft_adapter(folder_opener(folder), path);
  if (!files)
    fail("{}: there is no adapter_config.json. Give --lora a GGUF file, or the folder that PEFT saved.", path);
  return files;
}

}  // namespace nybble
