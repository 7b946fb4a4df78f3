#include "hub/repository.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/file_opener.h"
#include "hub/snapshot.h"

namespace nybble {
namespace {

using Absence = HubCache::Absence;

// How long a model that is in the cache waits to hear of a newer one.
constexpr std::chrono::seconds kFreshnessTimeout{2};
// How long a file that a mirror lacked is not asked for again.
constexpr std::chrono::hours kMirrorMemory{1};
// The hub may cut a longer list short.
constexpr size_t kLongestTrustedListing = 1000;

std::filesystem::file_time_type mirror_horizon() {
  return std::filesystem::file_time_type::clock::now() - kMirrorMemory;
}

bool is_commit(std::string_view revision) {
  return revision.size() == 40 && revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_weights_file(const std::string& path) {
  return path.ends_with(".safetensors") || path.ends_with(".onnx") || path.ends_with(".gguf");
}

}  // namespace

HubRepository::HubRepository(const HubName& name, const HubSettings& settings, DownloadProgress progress)
    : revision_(name.revision),
      settings_(settings),
      progress_(std::move(progress)),
      cache_(settings.cache, name.repository),
      client_(settings, name.repository) {
  if (is_commit(revision_)) commit_ = revision_;
  const std::optional<std::string> latest = commit_ ? commit_ : cache_.commit_of(revision_);
  const std::vector<std::string> cached = latest ? cache_.list(*latest) : std::vector<std::string>();
  if (!cached.empty()) cached_commit_ = latest;
  if (const auto weights = std::ranges::find_if(cached, is_weights_file); weights != cached.end()) {
    cached_weights_ = *weights;
  }
  if (!settings.offline) return;
  offline_reason_ = "HF_HUB_OFFLINE is set. Unset it for one run.";
  if (!cached_commit_) refuse_offline();
  fall_back_on_cache();
}

void HubRepository::refuse_offline() const {
  fail("it is not in the cache, and cannot be fetched: {}", offline_reason_);
}

void HubRepository::fall_back_on_cache() {
  commit_ = cached_commit_;
  has_fallen_back_ = true;
}

std::chrono::seconds HubRepository::timeout(Patience patience) const {
  const bool is_hurried = patience == Patience::one_try && cached_weights_ && answers_.empty();
  return is_hurried ? std::min(settings_.metadata_timeout, kFreshnessTimeout) : settings_.metadata_timeout;
}

// The first request, for a model of which something is cached. Otherwise that is the one for a wanted file.
void HubRepository::check_freshness(const std::string& path) {
  if (!cached_commit_ || has_fallen_back_ || (commit_ && !answers_.empty())) return;
  // With no commit in it, "not found" may be about the whole repository, so it is best to ask for a file that exists.
  const std::string& probe = cached_weights_ ? *cached_weights_ : path;
  const bool can_choose_files = cached_weights_ || cache_.listing_of(*cached_commit_);
  try {
    if (ask(probe, can_choose_files ? Patience::one_try : Patience::retry).commit.empty() &&
        cache_.find(*cached_commit_, probe)) {
      answers_.clear();
      fall_back_on_cache();
    }
  } catch (const Error& error) {
    if (!can_choose_files) offline_reason_ = error.what();
    fall_back_on_cache();
  }
}

const RemoteFile& HubRepository::ask(const std::string& path, Patience patience) {
  if (const auto known = answers_.find(path); known != answers_.end()) return known->second;
  if (!offline_reason_.empty()) refuse_offline();
  RemoteFile remote = client_.ask(has_fallen_back_ ? *commit_ : revision_, path, timeout(patience), patience);
  const bool branch_has_moved = commit_ && !remote.commit.empty() && remote.commit != commit_;
  if (branch_has_moved) remote = client_.ask(*commit_, path, timeout(patience), patience);
  if (!commit_ && !remote.commit.empty()) commit_ = remote.commit;
  // A hub that has lost the repository lacks every file.
  if (has_fallen_back_ && remote.commit.empty() && answers_.empty() && cached_weights_ && path != cached_weights_ &&
      !client_.ask(*commit_, *cached_weights_, timeout(patience), patience).exists) {
    fail("the hub no longer has this model. Check the name and HF_ENDPOINT.");
  }
  const RemoteFile& answer = answers_[path] = std::move(remote);
  if (commit_ && (answer.exists || path != cached_weights_)) note_absent_files();
  return answer;
}

// A mirror names no commit when it lacks a file, so its first answers have to wait for one that does.
void HubRepository::note_absent_files() const {
  for (const auto& [path, remote] : answers_) {
    if (!remote.exists)
      cache_.note_absent(*commit_, path, remote.commit.empty() ? Absence::on_mirror : Absence::certain);
  }
}

const std::optional<std::vector<std::string>>& HubRepository::listing() {
  if (commit_ && !std::exchange(has_read_listing_, true)) listing_ = cache_.listing_of(*commit_);
  return listing_;
}

HubListing HubRepository::fetch_listing(Patience patience) {
  has_asked_for_listing_ = true;
  HubListing fetched = client_.list(revision_, timeout(patience), patience);
  const bool branch_has_moved = commit_ && !fetched.commit.empty() && fetched.commit != commit_;
  if (branch_has_moved) fetched = client_.list(*commit_, timeout(patience), patience);
  if (!commit_ && !fetched.commit.empty()) commit_ = fetched.commit;
  const auto is_listed = [&](const auto& answer) {
    return !answer.second.exists || std::ranges::binary_search(fetched.paths, answer.first);
  };
  const bool is_whole = !fetched.paths.empty() && fetched.paths.size() < kLongestTrustedListing &&
                        std::ranges::all_of(answers_, is_listed);
  if (is_whole && fetched.commit == commit_) {
    cache_.note_listing(*commit_, fetched.paths);
    listing_ = fetched.paths;
    has_read_listing_ = true;
  }
  return fetched;
}

// One request then answers for every file that the commit lacks, now and offline.
void HubRepository::try_to_fetch_listing() {
  if (!commit_ || has_fallen_back_ || has_asked_for_listing_) return;
  // A mirror lists only what it serves, and may gain files. A model that is named by its commit makes no request.
  if (listing() && (answers_.empty() || cache_.was_listed_since(*commit_, mirror_horizon()))) return;
  try {
    fetch_listing(Patience::one_try);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a mirror may serve only files, so each is asked for.
  }
}

HubRepository::Presence HubRepository::look_up_in_cache(const std::string& path) {
  const auto answer = answers_.find(path);
  const bool is_answered = answer != answers_.end();
  if (commit_ && cache_.find(*commit_, path)) {
    // Weights that were cut short are fetched again. Other files may have been edited on purpose.
    const bool is_cut = is_answered && is_weights_file(path) && answer->second.size && answer->second.exists &&
                        !cache_.find(*commit_, path, answer->second.size);
    return is_cut ? Presence::remote : Presence::cached;
  }
  if (is_answered) return answer->second.exists ? Presence::remote : Presence::absent;
  if (!commit_) return Presence::unknown;
  if (has_fallen_back_ ? cache_.is_absent(*commit_, path) : cache_.is_absent(*commit_, path, mirror_horizon()))
    return Presence::absent;
  if (!listing()) return Presence::unknown;
  const std::string normal = std::filesystem::path(path).lexically_normal().string();
  return std::ranges::binary_search(*listing(), normal) ? Presence::remote : Presence::absent;
}

// Asks the hub only what is cheap, and does not fail if it cannot.
HubRepository::Presence HubRepository::look_up(const std::string& path) {
  if (!stays_in_folder(path)) fail("'{}' is not inside the repository. Name one of its files.", printable(path));
  if (look_up_in_cache(path) == Presence::unknown) check_freshness(path);
  const Presence presence = look_up_in_cache(path);
  if (presence == Presence::unknown || (presence == Presence::absent && listing())) try_to_fetch_listing();
  return look_up_in_cache(path);
}

bool HubRepository::seems_absent(const std::string& path) const {
  return has_fallen_back_ && !cache_.has_files_of_ours(*commit_) &&
         is_evidently_absent(path, cache_.list(*commit_),
                             [&](const std::string& other) { return cache_.is_absent(*commit_, other); });
}

bool HubRepository::has(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const Presence presence = look_up(path);
  if (presence == Presence::cached || presence == Presence::absent) return presence == Presence::cached;
  if (has_fallen_back_) return presence == Presence::remote;
  return in_context(printable(path), [&] { return ask(path, Patience::retry).exists; });
}

std::optional<Blob> HubRepository::open(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const Presence presence = look_up(path);
  if (presence == Presence::absent) return std::nullopt;
  if (presence == Presence::unknown && seems_absent(path)) {
    try {
      ask(path, Patience::one_try);
    } catch (const Error& error) {
      if (offline_reason_.empty()) offline_reason_ = error.what();
      return std::nullopt;
    }
  }
  const std::optional<std::filesystem::path> file = in_context(printable(path), [&] {
    if (presence == Presence::cached) return cache_.find(*commit_, path);
    const RemoteFile& remote = ask(path, Patience::retry);
    if (!remote.exists) return std::optional<std::filesystem::path>();
    try_to_fetch_listing();
    const auto download = [&](PartialFile& target) { client_.download(remote, path, target, progress_); };
    return std::optional(cache_.add(*commit_, path, {remote.etag, remote.size}, download, settings_.on_wait));
  });
  if (!file) return std::nullopt;
  // A commit with weights stays the one for offline use until the newer one has some too.
  if (!cached_weights_ || is_weights_file(path)) cache_.note_commit(revision_, *commit_);
  return map_file(*file);
}

std::vector<std::string> HubRepository::list() {
  const std::scoped_lock lock(mutex_);
  if (cached_weights_ && !listing()) check_freshness(*cached_weights_);
  if (listing()) return *listing();
  if (has_fallen_back_) return cache_.list(*commit_);
  return fetch_listing(Patience::retry).paths;
}

}  // namespace nybble
