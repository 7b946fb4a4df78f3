#include "formats/hub.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/file_opener.h"
#include "formats/text.h"

namespace nybble {
namespace {

using Absence = HubCache::Absence;

// How long a model that is in the cache waits to hear of a newer one.
constexpr std::chrono::seconds kFreshnessTimeout{2};
// How long a file that a mirror lacked is not asked for again.
constexpr std::chrono::hours kMirrorMemory{1};

bool is_commit(std::string_view revision) {
  return revision.size() == 40 && revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// "--" stands for the slash in the cache.
bool is_repository_part(std::string_view part) {
  return is_plain_name(part) && !contains(part, "--") && !contains(part, "..");
}

bool is_weights_file(const std::string& path) {
  return path.ends_with(".safetensors") || path.ends_with(".onnx") || path.ends_with(".gguf");
}

// Takes what follows the first `separator` off `text`.
std::optional<std::string_view> cut_after(std::string_view& text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(at + 1);
  text = text.substr(0, at);
  return rest;
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view text) {
  const auto file = cut_after(text, ':');
  const auto revision = cut_after(text, '@');
  HubName name{std::string(text), std::string(revision.value_or("main")), std::string(file.value_or(""))};
  const auto after_owner = cut_after(text, '/');
  if (!is_repository_part(text) || (after_owner && !is_repository_part(*after_owner))) return std::nullopt;
  if (!stays_in_folder(name.revision) || (file && !stays_in_folder(*file))) return std::nullopt;
  return name;
}

HubRepository::HubRepository(const HubName& name, const HubSettings& settings, DownloadProgress progress)
    : revision_(name.revision),
      progress_(std::move(progress)),
      cache_(settings.cache, name.repository),
      client_(settings, name.repository),
      timeout_(settings.metadata_timeout) {
  if (is_commit(revision_)) commit_ = revision_;
  const std::optional<std::string> latest = commit_ ? commit_ : cache_.commit_of(revision_);
  const std::vector<std::string> cached = latest ? cache_.list(*latest) : std::vector<std::string>();
  if (!cached.empty()) cached_commit_ = latest;
  if (const auto weights = std::ranges::find_if(cached, is_weights_file); weights != cached.end()) {
    cached_weights_ = *weights;
  }
  if (settings.offline) fall_back_on_cache("HF_HUB_OFFLINE is set. Unset it for one run.");
}

std::chrono::seconds HubRepository::timeout() const {
  return cached_weights_ && !has_answered_ ? std::min(timeout_, kFreshnessTimeout) : timeout_;
}

// Files of two commits must never be mixed.
bool HubRepository::can_fall_back() const { return cached_commit_ && (!commit_ || commit_ == cached_commit_); }

void HubRepository::fall_back_on_cache(const std::string& reason) {
  if (!cached_commit_) fail("it is not in the cache, and cannot be fetched: {}", reason);
  commit_ = cached_commit_;
  offline_reason_ = reason;
}

std::optional<HubRepository::Location> HubRepository::locate_in_cache(const std::string& path) const {
  if (!commit_) return std::nullopt;
  if (auto cached = cache_.find(*commit_, path)) return Location{std::move(cached)};
  const auto recently = std::filesystem::file_time_type::clock::now() - kMirrorMemory;
  if (!offline_reason_.empty() || cache_.is_absent(*commit_, path, recently)) return Location{};
  return std::nullopt;
}

// Gives nothing if it fell back on the cache.
std::optional<RemoteFile> HubRepository::ask(const std::string& path) {
  if (const auto known = answers_.find(path); known != answers_.end()) return known->second;
  RemoteFile remote;
  try {
    remote = client_.ask(revision_, path, timeout());
    const bool branch_has_moved = commit_ && !remote.commit.empty() && remote.commit != commit_;
    if (branch_has_moved) remote = client_.ask(*commit_, path, timeout());
  } catch (const Error& error) {
    if (!can_fall_back()) throw;
    fall_back_on_cache(error.what());
    return std::nullopt;
  }
  has_answered_ = true;
  if (!commit_ && !remote.commit.empty()) commit_ = remote.commit;
  // With no commit in it, "not found" may be about the whole repository.
  if (!commit_ && cached_commit_ && cache_.find(*cached_commit_, path)) {
    fall_back_on_cache("the hub no longer has this model. Check the name and HF_ENDPOINT.");
    return std::nullopt;
  }
  answers_[path] = remote;
  if (commit_) note_absent_files();
  return remote;
}

// A mirror names no commit when it lacks a file, so its first answers have to wait for one that does.
void HubRepository::note_absent_files() const {
  for (const auto& [path, remote] : answers_) {
    if (!remote.exists)
      cache_.note_absent(*commit_, path, remote.commit.empty() ? Absence::on_mirror : Absence::certain);
  }
}

HubRepository::Location HubRepository::locate(const std::string& path) {
  if (!stays_in_folder(path)) fail("'{}' is not inside the repository. Name one of its files.", printable(path));
  // Asking for a file that exists settles the commit, after which the cache may know the rest.
  if (!commit_ && cached_weights_) ask(*cached_weights_);
  if (std::optional<Location> known = locate_in_cache(path)) return *known;
  const std::optional<RemoteFile> remote = ask(path);
  if (remote && remote->exists) return {cache_.find(*commit_, path), *remote};
  return locate_in_cache(path).value_or(Location{});
}

bool HubRepository::has(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const Location location = locate(path);
  return location.cached || location.remote.exists;
}

std::optional<Blob> HubRepository::open(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  Location location = locate(path);
  if (!location.cached && !location.remote.exists) return std::nullopt;
  if (!location.cached) {
    location.cached = in_context(printable(path), [&] {
      return cache_.add(*commit_, path, location.remote.etag,
                        [&](PartialFile& target) { client_.download(location.remote, path, target, progress_); });
    });
  }
  // A commit with weights stays the one for offline use until the newer one has some too.
  if (!cached_weights_ || is_weights_file(path)) cache_.note_commit(revision_, *commit_);
  return map_file(*location.cached);
}

std::vector<std::string> HubRepository::list() {
  const std::scoped_lock lock(mutex_);
  if (offline_reason_.empty()) {
    try {
      return client_.list(revision_, timeout());
    } catch (const Error& error) {
      if (!can_fall_back()) throw;
      fall_back_on_cache(error.what());
    }
  }
  return cache_.list(*commit_);
}

void HubRepository::require_answer(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  if (offline_reason_.empty() || cache_.find(*commit_, path) || cache_.is_absent(*commit_, path)) return;
  fail("{} is not in the cache, and cannot be fetched: {}", printable(path), offline_reason_);
}

}  // namespace nybble
