#include "hub/model_name.h"

#include <filesystem>

#include "base/error.h"
#include "formats/file_tree.h"
#include "formats/steady_source.h"
#include "formats/text.h"
#include "hub/repository.h"

namespace nybble {
namespace {

FileTree hub_tree(const std::string& name, const HubName& hub_name, const SourceOptions& options) {
  const auto repository = in_context(name, [&] {
    HubSettings settings = HubSettings::from_environment();
    settings.on_wait = options.on_wait;
    return std::make_shared<HubRepository>(hub_name, settings, options.progress);
  });
  const auto method = [&](auto member) {
    return [=](const auto&... path) { return in_context(name, [&] { return (*repository.*member)(path...); }); };
  };
  return {name, method(&HubRepository::open), method(&HubRepository::has), method(&HubRepository::list),
          options.needs_weights};
}

ModelSource open_on_hub(const std::string& spec, const HubName& name, const SourceOptions& options) {
  const FileTree tree = hub_tree(spec, name, options);
  const std::string revision = name.revision == "main" ? "" : "@" + name.revision;
  // A web address takes no ":file".
  const std::string plain = spec.starts_with(name.repository) ? spec : "hf:" + name.repository + revision;
  ModelSource source = name.file.empty() ? choose_model(tree, plain + ":") : open_member_or_tag(tree, name.file);
  source.downloads = !source.saved;
  return source;
}

// Such as models/net.onnx, or anything under a folder that is here.
bool looks_like_path(const std::string& repository) {
  std::error_code absent;
  const std::string lower = lower_case(repository);
  return has_model_extension(lower) || lower.ends_with(".json") || lower.ends_with(".bin") ||
         std::filesystem::is_directory(std::filesystem::path(repository).parent_path(), absent);
}

ModelSource resolve_source(const std::string& spec, const SourceOptions& options) {
  if (spec.empty()) fail("the model's name is empty. Name an ONNX or GGUF file, a Hugging Face folder or a hub name.");
  std::error_code left_to_map_file;
  if (std::filesystem::exists(std::filesystem::symlink_status(spec, left_to_map_file)))
    return open_local(spec, options.needs_weights);
  if (HubName::is_explicit(spec)) {
    const std::optional<HubName> name = HubName::parse_explicit(spec);
    if (!name) fail("{}: this is not a hub name of a model. Write hf:owner/name[@revision][:file].", spec);
    return open_on_hub(spec, *name, options);
  }
  if (contains(spec, "://")) {
    fail("{}: only web addresses on the Hugging Face hub can be opened. Download the file, and name that.", spec);
  }
  const std::optional<HubName> name = HubName::parse(spec);
  if (!name || !contains(name->repository, "/")) return open_local(spec, options.needs_weights);
  if (options.bare_hub_names && is_bare_hub_name(spec)) return open_on_hub(spec, *name, options);
  fail("{0}: no such file or folder. Check the path; for a model on the hub, write hf:{0}.", spec);
}

}  // namespace

bool is_bare_hub_name(const std::string& spec) {
  std::error_code absent;
  if (std::filesystem::exists(std::filesystem::symlink_status(spec, absent)) || HubName::is_explicit(spec) ||
      contains(spec, "://"))
    return false;
  const std::optional<HubName> name = HubName::parse(spec);
  return name && contains(name->repository, "/") && !looks_like_path(name->repository);
}

ModelSource open_model_source(const std::string& spec, const SourceOptions& options) {
  ModelSource source = watched_for_changes(resolve_source(spec, options));
  return options.keeps_settings ? with_settings_in_memory(std::move(source)) : source;
}

}  // namespace nybble
