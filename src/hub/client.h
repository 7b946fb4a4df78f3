#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "hub/download_cache.h"
#include "hub/download_progress.h"
#include "hub/http.h"
#include "hub/retry.h"
#include "hub/settings.h"

namespace nybble {

// What the hub says of a file. The commit and the etag are plain names.
struct RemoteFile {
  bool exists = false;
  std::string commit;  // A mirror may leave it empty for a file that it lacks.
  std::string etag;
  std::optional<uint64_t> size;
  std::string url;
};

struct HubListing {
  std::string commit;              // Empty if the hub did not say.
  std::vector<std::string> paths;  // Sorted.
};

// The hub's HTTP interface to one repository. Errors give the cause and the remedy, but not the repository's name.
class HubClient {
 public:
  HubClient(HubSettings settings, std::string repository);

  RemoteFile ask(const std::string& revision, const std::string& path, std::chrono::seconds timeout, Patience patience);
  HubListing list(const std::string& revision, std::chrono::seconds timeout, Patience patience);
  // Continues from what `target` holds, and returns only when that has the whole file's size.
  void download(const RemoteFile& remote, const std::string& path, PartialFile& target,
                const DownloadProgress& progress);

 private:
  // Follows redirections for as long as `follow` says, and leaves the last address in `request`.
  HttpResponse send(HttpRequest& request, FunctionRef<bool(const HttpResponse&)> follow);
  HttpResponse send(HttpRequest request);
  HttpResponse ask_once(const std::string& url, std::chrono::seconds timeout, RemoteFile& remote);
  HttpResponse download_once(const RemoteFile& remote, PartialFile& target, FunctionRef<void()> report);
  [[noreturn]] void refuse(const HttpResponse& response) const;

  HubSettings settings_;
  std::string repository_;
  HttpClient http_;
};

}  // namespace nybble
