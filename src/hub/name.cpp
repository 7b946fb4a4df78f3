#include "hub/name.h"

#include "formats/file_opener.h"
#include "formats/text.h"
#include "hub/download_cache.h"

namespace nybble {
namespace {

// "--" stands for the slash in the cache.
bool is_repository_part(std::string_view part) {
  return is_plain_name(part) && !contains(part, "--") && !contains(part, "..");
}

// Takes what follows the first `separator` off `text`.
std::optional<std::string_view> cut_after(std::string_view& text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(at + 1);
  text = text.substr(0, at);
  return rest;
}

bool cut_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool cut_hub_host(std::string_view& text) {
  if (!cut_prefix(text, "https://")) cut_prefix(text, "http://");
  cut_prefix(text, "www.");
  return cut_prefix(text, "hf.co/") || cut_prefix(text, "huggingface.co/");
}

// Takes the first `count` parts of a path off it, and the slash after them.
std::string_view cut_parts(std::string_view& path, int count) {
  size_t end = path.find('/');
  for (; count > 1 && end != std::string_view::npos; --count) end = path.find('/', end + 1);
  const std::string_view parts = path.substr(0, end);
  path.remove_prefix(std::min(parts.size() + 1, path.size()));
  return parts;
}

std::optional<HubName> checked_name(HubName name) {
  std::string_view first = name.repository;
  const auto after_owner = cut_after(first, '/');
  if (!is_repository_part(first) || (after_owner && !is_repository_part(*after_owner))) return std::nullopt;
  if (!stays_in_folder(name.revision) || (!name.file.empty() && !stays_in_folder(name.file))) return std::nullopt;
  return name;
}

// Only the hub's own references, such as refs/pr/1, are written with their slashes.
std::string cut_revision(std::string_view& path) {
  return percent_decoded(cut_parts(path, path.starts_with("refs/pr/") || path.starts_with("refs/convert/") ? 3 : 1));
}

bool is_other_repository_type(std::string_view path) {
  return path.starts_with("datasets/") || path.starts_with("spaces/") || path.starts_with("buckets/");
}

// [models/]owner/name[@revision][/file]
std::optional<HubName> parse_hub_uri(std::string_view path) {
  cut_prefix(path, "models/");
  if (contains(path, ":")) return HubName::parse(path);
  std::string_view rest = path;
  std::string_view repository = cut_parts(rest, 2);
  HubName name;
  if (cut_after(repository, '@')) {
    rest = path.substr(repository.size() + 1);
    name.revision = cut_revision(rest);
  }
  name.repository = repository;
  name.file = rest;
  return checked_name(name);
}

// owner/name[:tag], or owner/name/(blob|resolve|tree)/revision[/file]
std::optional<HubName> parse_hub_address(std::string_view path) {
  path = trimmed(path.substr(0, path.find_first_of("?#")), "/");
  // Ollama's word for no tag.
  if (path.ends_with(":latest")) cut_after(path, ':');
  std::string_view rest = path;
  HubName name = {std::string(cut_parts(rest, 2))};
  if (!cut_prefix(rest, "blob/") && !cut_prefix(rest, "resolve/") && !cut_prefix(rest, "tree/"))
    return HubName::parse(path);
  name.revision = cut_revision(rest);
  name.file = percent_decoded(rest);
  return checked_name(name);
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view text) {
  const auto file = cut_after(text, ':');
  const auto revision = cut_after(text, '@');
  if (file && file->empty()) return std::nullopt;
  return checked_name({std::string(text), std::string(revision.value_or("main")), std::string(file.value_or(""))});
}

bool HubName::is_explicit(std::string_view text) { return text.starts_with("hf:") || cut_hub_host(text); }

std::optional<HubName> HubName::parse_explicit(std::string_view text) {
  if (cut_prefix(text, "hf://")) return is_other_repository_type(text) ? std::nullopt : parse_hub_uri(text);
  if (cut_prefix(text, "hf:")) return parse(text);
  return cut_hub_host(text) && !is_other_repository_type(text) ? parse_hub_address(text) : std::nullopt;
}

}  // namespace nybble
