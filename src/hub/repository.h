#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "hub/client.h"
#include "hub/download_cache.h"
#include "hub/download_progress.h"
#include "hub/name.h"
#include "hub/settings.h"

namespace nybble {

// A repository's files, through the cache. All come from one commit, which the hub's first answer settles, so a cached
// model costs one request. If that request fails, the commit that was cached last is used.
// Threads may share it. Errors do not name the repository.
class HubRepository {
 public:
  HubRepository(const HubName& name, const HubSettings& settings, DownloadProgress progress);

  // For choosing among files: with no hub to ask, these leave out a file that the cache knows nothing of.
  bool has(const std::string& path);
  std::vector<std::string> list();

  // Gives nothing only for a file that the commit lacks. Throws if that cannot be found out.
  std::optional<Blob> open(const std::string& path);

 private:
  enum class Presence : uint8_t { cached, remote, absent, unknown };

  void check_freshness(const std::string& path);
  void fall_back_on_cache();
  [[noreturn]] void refuse_offline() const;
  Presence look_up(const std::string& path);
  Presence look_up_in_cache(const std::string& path);
  const std::optional<std::vector<std::string>>& listing();
  void try_to_fetch_listing();
  HubListing fetch_listing(Patience patience);
  bool seems_absent(const std::string& path) const;
  const RemoteFile& ask(const std::string& path, Patience patience);
  void note_absent_files() const;
  std::chrono::seconds timeout(Patience patience) const;

  std::mutex mutex_;
  std::string revision_;
  HubSettings settings_;
  DownloadProgress progress_;
  HubCache cache_;
  HubClient client_;
  std::optional<std::string> cached_commit_;
  std::optional<std::string> cached_weights_;  // One such file of the cached commit.
  std::optional<std::string> commit_;
  bool has_fallen_back_ = false;
  std::string offline_reason_;  // Empty while the hub may be asked.
  std::map<std::string, RemoteFile> answers_;
  std::optional<std::vector<std::string>> listing_;  // Every file of the commit, sorted.
  bool has_read_listing_ = false;
  bool has_asked_for_listing_ = false;
};

}  // namespace nybble
