#include "formats/file_tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "base/error.h"
#include "formats/companion_files.h"
#include "formats/gguf_names.h"
#include "formats/safetensors.h"
#include "formats/saved_model.h"
#include "formats/sniff.h"
#include "formats/steady_source.h"
#include "formats/text.h"

namespace nybble {
namespace {

namespace fs = std::filesystem;
using Kind = ModelSource::Kind;

constexpr const char* kConfigFile = "config.json";
constexpr const char* kTokenizerFile = "tokenizer.json";
constexpr auto kOtherTokenizerFiles =
    std::to_array({"tokenizer.model", "vocab.json", "vocab.txt", "tokenizer_config.json"});

struct Extension {
  std::string_view text;
  FileKind kind;
};

// For choosing among files without reading them. Once a file is chosen, its content decides.
constexpr auto kModelExtensions = std::to_array<Extension>({
    {".onnx", FileKind::onnx},
    {".safetensors", FileKind::safetensors},
    {".nyb", FileKind::safetensors},
    {".gguf", FileKind::gguf},
    {".pt", FileKind::pytorch},
    {".pth", FileKind::pytorch},
    {".ckpt", FileKind::pytorch},
    {"pytorch_model.bin", FileKind::pytorch},
    {".ort", FileKind::ort},
    {".tflite", FileKind::tflite},
    {".h5", FileKind::hdf5},
});

FileKind kind_by_name(std::string_view path) {
  const std::string lower = lower_case(path);
  for (const auto& [text, kind] : kModelExtensions) {
    if (lower.ends_with(text)) return kind;
  }
  return FileKind::unknown;
}

bool is_usable(FileKind kind) {
  return kind == FileKind::onnx || kind == FileKind::safetensors || kind == FileKind::gguf;
}

[[noreturn]] void refuse_kind(std::string_view name, FileKind kind) {
  switch (kind) {
    case FileKind::pytorch:
      fail(
          "{}: this is {}, which is not supported. Convert it to ONNX or safetensors. A text generator must be "
          "safetensors, which transformers' save_pretrained writes.",
          name, describe(kind));
    case FileKind::tflite:
    case FileKind::hdf5:
      fail("{}: this is {}, which is not supported. Convert the model to ONNX, as tf2onnx does.", name, describe(kind));
    case FileKind::ort:
      fail("{}: this is {}, which is not supported. Use the .onnx file that it was converted from.", name,
           describe(kind));
    case FileKind::zip:
    case FileKind::gzip:
      fail("{}: this is {}, not a model. Unpack it, and name the model in it.", name, describe(kind));
    default:
      fail("{}: this is {}. Name an ONNX or GGUF file, a Hugging Face folder or a hub name.", name, describe(kind));
  }
}

// The files in `folder`, and in so many levels of folders under it.
std::vector<std::string> list_folder(const fs::path& folder, int levels) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
       !error && entry != end(entry); entry.increment(error)) {
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if (is_hidden || entry.depth() >= levels) entry.disable_recursion_pending();
    std::error_code dangling;
    if (!is_hidden && entry->is_regular_file(dangling))
      paths.push_back(entry->path().lexically_relative(folder).string());
  }
  return paths;
}

FileTree folder_tree(const std::string& name, const fs::path& folder, bool needs_weights) {
  const auto has = [folder](const std::string& path) {
    std::error_code absent;
    return fs::is_regular_file(folder / path, absent);
  };
  return {.name = name,
          .open = folder_opener(folder),
          .has = has,
          .list = [folder] { return list_folder(folder, 1); },
          .needs_weights = needs_weights,
          .is_local = true,
          .list_top = [folder] { return list_folder(folder.empty() ? "." : folder, 0); }};
}

FileOpener within(const FileOpener& open, const fs::path& folder) {
  return [=](const std::string& path) { return open((folder / path).string()); };
}

FileOpener with_file(const FileOpener& open, const char* name, const Blob& file) {
  return [=](const std::string& path) { return path == name ? file : open(path); };
}

ModelSource source_in(const FileTree& tree, const fs::path& folder, Kind kind) {
  FileOpener open_beside = within(tree.open, folder);
  FileOpener open_config = [=](const std::string& path) {
    return !folder.empty() && tree.has((folder / path).string()) ? open_beside(path) : tree.open(path);
  };
  return {
      .kind = kind, .name = tree.name, .open_beside = std::move(open_beside), .open_config = std::move(open_config)};
}

Blob first_gguf_part(const FileTree& tree, const fs::path& path, const Blob& file) {
  const std::optional<GgufPartName> part = GgufPartName::parse(path.string());
  if (!part || part->number == 1) return file;
  const std::string first = part->path_of(1);
  if (std::optional<Blob> found = tree.open(first)) return *std::move(found);
  fail("{}: the part '{}' is missing. Download or copy that file too.", file.name, printable(first));
}

ModelSource saved_source(const std::string& name, const Blob& file) {
  const auto saved = std::make_shared<const SavedModel>(file);
  const FileOpener open = [saved](const std::string& path) { return saved->open(path); };
  return {saved->source_kind(), name, file, open, open, saved};
}

std::vector<std::string> of_kind(std::vector<std::string> paths, FileKind kind) {
  std::erase_if(paths, [=](const std::string& path) { return kind_by_name(path) != kind; });
  return paths;
}

// A model that reads only text must open even where its projector cannot be fetched.
FileOpener with_projector(FileOpener open_config, const FileTree& tree, const fs::path& model) {
  if (!tree.list_top) return open_config;
  return [open = std::move(open_config), tree, model](const std::string& path) -> std::optional<Blob> {
    if (path != kProjectorFile) return open(path);
    try {
      const auto files = of_kind(model.has_parent_path() ? tree.list() : tree.list_top(), FileKind::gguf);
      const std::optional<std::string> projector = projector_for(model.string(), files);
      return projector ? tree.open(*projector) : std::nullopt;
    } catch (const Error&) {
      if (tree.is_local) throw;
      return std::nullopt;
    }
  };
}

// `file` is at `path` in `tree`, and has been read already because it may be a pipe.
ModelSource open_file(const FileTree& tree, const fs::path& path, const Blob& mapped) {
  const Blob file = copied_if_small(mapped);
  if (is_saved_model(file)) return saved_source(tree.name, file);
  const FileKind kind = sniff(file);
  const fs::path folder = path.parent_path();
  if (kind == FileKind::onnx || kind == FileKind::gguf) {
    ModelSource source = source_in(tree, folder, kind == FileKind::onnx ? Kind::onnx : Kind::gguf);
    source.file = kind == FileKind::onnx ? file : first_gguf_part(tree, path, file);
    if (kind == FileKind::gguf) source.open_config = with_projector(std::move(source.open_config), tree, path);
    return source;
  }
  if (kind == FileKind::json && !tree.needs_weights) {
    ModelSource source = source_in(tree, folder, Kind::hugging_face);
    if (contains(lower_case(path.filename().string()), "tokenizer") && !path.string().ends_with(kConfigFile)) {
      source.open_beside = with_file(source.open_beside, kTokenizerFile, file);
      source.open_config = with_file(source.open_config, kTokenizerFile, file);
    }
    return source;
  }
  const bool names_folder = path.filename() == kConfigFile || path.filename() == kShardIndexFile;
  if (kind != FileKind::safetensors && !names_folder) refuse_kind(file.name, kind);
  if (const std::string config = (folder / kConfigFile).string(); !tree.has(config) && !tree.open(config)) {
    if (path.filename().string().starts_with("adapter_model")) {
      fail("{}: this is an adapter, and not a model. Merge it into its base model with PEFT's merge_and_unload.",
           file.name);
    }
    fail("{}: these are only weights, and the {} that describes the model is missing. Put it beside them.", file.name,
         kConfigFile);
  }
  ModelSource source = source_in(tree, folder, Kind::hugging_face);
  const bool is_shard = contains(path.filename().string(), "-of-") && tree.has((folder / kShardIndexFile).string());
  if (kind == FileKind::safetensors && !is_shard)
    source.open_beside = with_file(source.open_beside, kWeightsFile, file);
  return source;
}

// Sorted. A split model is listed by the first part that is there.
std::vector<std::string> list_files(const FileTree& tree) {
  std::vector<std::string> paths = tree.list();
  std::ranges::sort(paths);
  paths.erase(std::unique(paths.begin(), paths.end(), are_parts_of_one_gguf), paths.end());
  return paths;
}

// The usable kinds if there are any, else the others.
std::vector<std::string> list_models(const FileTree& tree) {
  const std::vector<std::string> paths = list_files(tree);
  std::vector<std::string> usable = without_gguf_sidecars(of_kind(paths, FileKind::gguf));
  std::vector<std::string> others;
  for (const std::string& path : paths) {
    const FileKind kind = kind_by_name(path);
    if (kind != FileKind::unknown && kind != FileKind::gguf) (is_usable(kind) ? usable : others).push_back(path);
  }
  std::ranges::sort(usable);
  return usable.empty() ? others : usable;
}

std::string list_text(std::vector<std::string> paths) {
  constexpr size_t kMostShown = 30;
  if (paths.size() > kMostShown) {
    paths[kMostShown] = fmt::format("and {} more", paths.size() - kMostShown);
    paths.resize(kMostShown + 1);
  }
  return printable(fmt::format("{}", fmt::join(paths, ", ")));
}

// Refuses by its name what would be downloaded only to be refused.
ModelSource open_member(const FileTree& tree, const std::string& path) {
  const FileKind kind = kind_by_name(path);
  if (!is_usable(kind) && kind != FileKind::unknown) {
    refuse_kind(fmt::format("{}: {}", tree.name, printable(path)), kind);
  }
  if (const std::optional<Blob> file = tree.open(path)) return open_file(tree, path, *file);
  const std::vector<std::string> models = list_models(tree);
  fail("{}: it has no file '{}'. {}", tree.name, printable(path),
       models.empty() ? "Check the name." : fmt::format("Name one of these: {}.", list_text(models)));
}

}  // namespace

ModelSource open_member_or_tag(const FileTree& tree, const std::string& word) {
  if (kind_by_name(word) != FileKind::unknown || tree.has(word)) return open_member(tree, word);
  const std::vector<std::string> tagged = ggufs_with_tag(of_kind(list_files(tree), FileKind::gguf), word);
  if (tagged.size() > 1) fail("{}: several models have that tag: {}. Name one of them.", tree.name, list_text(tagged));
  return open_member(tree, tagged.empty() ? word : tagged.front());
}

ModelSource choose_model(const FileTree& tree, std::string_view prefix) {
  // A model may have been saved over its own weights. To find that out on the hub would take a download.
  if (tree.is_local && tree.has(kWeightsFile)) {
    if (const auto file = tree.open(kWeightsFile); file && is_saved_model(*file))
      return open_file(tree, kWeightsFile, *file);
  }
  if ((tree.has(kWeightsFile) || tree.has(kShardIndexFile)) && tree.has(kConfigFile)) {
    return source_in(tree, "", Kind::hugging_face);
  }
  if (!tree.needs_weights && tree.has(kTokenizerFile)) return source_in(tree, "", Kind::hugging_face);
  for (const char* path : {"model.onnx", "onnx/model.onnx"}) {
    if (tree.has(path)) return open_member(tree, path);
  }
  const std::vector<std::string> models = list_models(tree);
  const std::vector<std::string> ggufs = of_kind(models, FileKind::gguf);
  if (!tree.needs_weights && ggufs.empty() && std::ranges::any_of(kOtherTokenizerFiles, tree.has))
    return source_in(tree, "", Kind::hugging_face);
  if (models.empty()) {
    tree.open(kWeightsFile);  // Offline, this says that it is only not cached.
    fail(
        "{}: it holds no model: neither {} nor an .onnx or .gguf file. Check the name, and that the download finished.",
        tree.name, kWeightsFile);
  }
  const std::vector<std::string> onnxes = of_kind(models, FileKind::onnx);
  if (onnxes.size() == 1) return open_member(tree, onnxes.front());
  if (onnxes.empty() && ggufs.size() == 1) return open_member(tree, ggufs.front());
  const auto is_nyb = [](const std::string& path) { return lower_case(path).ends_with(".nyb"); };
  if (onnxes.empty() && ggufs.empty() && std::ranges::count_if(models, is_nyb) == 1)
    return open_member(tree, *std::ranges::find_if(models, is_nyb));
  if (models.size() == 1 || !is_usable(kind_by_name(models.front()))) return open_member(tree, models.front());
  fail("{0}: it holds several models: {1}. Name one, as in {2}{3}.", tree.name, list_text(models), prefix,
       printable(models.front()));
}

ModelSource open_local(const std::string& name, bool needs_weights) {
  const fs::path path(name);
  std::error_code left_to_map_file;
  if (fs::is_directory(path, left_to_map_file))
    return choose_model(folder_tree(name, path, needs_weights), name.ends_with('/') ? name : name + "/");
  // Hub repositories keep exports in onnx/, and their configuration above it.
  const fs::path folder = path.parent_path();
  const fs::path root = folder.filename() == "onnx" ? folder.parent_path() : folder;
  return open_file(folder_tree(name, root, needs_weights), root == folder ? path.filename() : "onnx" / path.filename(),
                   map_file(path));
}

bool has_model_extension(std::string_view path) { return kind_by_name(path) != FileKind::unknown; }

ModelSource model_source_from_memory(Blob model, FileOpener companions) {
  if (model.name.empty()) model.name = "the model in memory";
  if (!companions) companions = [](const std::string&) { return std::nullopt; };
  const auto has = [&companions](const std::string& path) { return companions(path).has_value(); };
  return open_file({.name = model.name, .open = companions, .has = has}, kWeightsFile, model);
}

}  // namespace nybble
