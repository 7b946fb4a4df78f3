#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "formats/download_progress.h"
#include "formats/hub_cache.h"
#include "formats/hub_client.h"
#include "formats/hub_settings.h"

namespace nybble {

struct HubName {
  // From owner/name[@revision][:file]. The oldest repositories have no owner.
  static std::optional<HubName> parse(std::string_view text);

  std::string repository;
  std::string revision = "main";
  std::string file;
};

// A repository's files, through the cache. All come from one commit, which the hub's first answer settles, so a cached
// model costs one request. When the hub cannot be asked or refuses, the commit that was cached last is used.
// Offline, a file that is not cached counts as absent. Threads may share it. Errors do not name the repository.
class HubRepository {
 public:
  HubRepository(const HubName& name, const HubSettings& settings, DownloadProgress progress);

  // Downloads nothing.
  bool has(const std::string& path);
  std::optional<Blob> open(const std::string& path);
  std::vector<std::string> list();

  // Throws, saying why, if `path` counts as absent only because the hub could not be asked.
  void require_answer(const std::string& path);

 private:
  struct Location {
    std::optional<std::filesystem::path> cached;
    RemoteFile remote;
  };

  Location locate(const std::string& path);
  std::optional<Location> locate_in_cache(const std::string& path) const;
  std::optional<RemoteFile> ask(const std::string& path);
  void note_absent_files() const;
  std::chrono::seconds timeout() const;
  bool can_fall_back() const;
  void fall_back_on_cache(const std::string& reason);

  std::mutex mutex_;
  std::string revision_;
  DownloadProgress progress_;
  HubCache cache_;
  HubClient client_;
  std::chrono::seconds timeout_;
  std::optional<std::string> cached_commit_;
  std::optional<std::string> cached_weights_;  // One such file of the cached commit.
  std::optional<std::string> commit_;
  bool has_answered_ = false;
  std::string offline_reason_;  // Empty while the hub may be asked.
  std::map<std::string, RemoteFile> answers_;
};

}  // namespace nybble
