#include "hub/download_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <random>
#include <system_error>
#include <utility>

#include "base/atomic_file.h"
#include "base/cancellation.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "formats/file_opener.h"
#include "formats/json.h"
#include "formats/text.h"
#include "hub/checksum.h"

namespace nybble {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, std::error_code cause = {errno, std::generic_category()}) {
  fail("cannot write {}: {}. Make room there, or set HF_HUB_CACHE to a writable folder; it outranks HF_HOME.",
       printable(path.string()), cause.message());
}

void create_folder_of(const fs::path& file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error) cannot_write(file.parent_path(), error);
}

bool is_file(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

// The kind of lock that Python's filelock takes. The system releases it if its holder dies.
class FileLock {
 public:
  FileLock(const fs::path& path, FunctionRef<void()> on_wait) {
    constexpr std::chrono::milliseconds kPollInterval(50);
    create_folder_of(path);
    for (bool has_waited = false;; has_waited = true) {
      const int descriptor = file_.emplace(open_descriptor(path, O_RDWR | O_CREAT)).get();
      if (descriptor < 0) cannot_write(path);
      is_held_ = flock(descriptor, LOCK_EX | LOCK_NB) == 0;
      // The previous holder may have deleted the file, and a lock on a deleted one keeps nobody out.
      const bool try_again = is_held_ ? is_deleted(descriptor) : errno == EWOULDBLOCK || errno == EINTR;
      if (!try_again) return;
      if (!has_waited) on_wait();
      Interruption::sleep(kPollInterval);
    }
  }

  // False on the network file systems that have no locks.
  bool is_held() const { return is_held_; }

 private:
  static bool is_deleted(int descriptor) {
    struct stat status{};
    return fstat(descriptor, &status) == 0 && status.st_nlink == 0;
  }

  std::optional<Descriptor> file_;
  bool is_held_ = false;
};

bool holds_blob(const fs::path& path, const ExpectedBlob& expected) {
  if (!is_file(path)) return false;
  const Blob file = map_file(path);
  return file.bytes.size() == expected.size.value_or(file.bytes.size()) && matches_etag(file, expected.etag);
}

void download_checked(PartialFile& partial, const ExpectedBlob& expected, FunctionRef<void(PartialFile&)> download) {
  // What an earlier run left may have been damaged since, so a fresh download gets its own chance.
  for (bool is_resumed = partial.size() != 0;; is_resumed = false) {
    download(partial);
    if (holds_blob(partial.path(), expected)) return;
    partial.clear();
    if (!is_resumed)
      fail("what arrived does not match the hub's checksum, and was not kept. Try again, and check any proxy.");
  }
}

void write_if_possible(const fs::path& path, std::string_view content) {
  try {
    create_folder_of(path);
    AtomicFile file(path);
    file.write(content);
    file.commit();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a read-only cache still serves what it has.
  }
}

// Empty if there is none that can be read.
std::vector<std::string> paths_in_tree_file(const fs::path& path) try {
  std::vector<std::string> paths;
  if (!is_file(path)) return paths;
  const Json tree = Json::parse(map_file(path));
  if (tree.get<int64_t>("format_version") != 1) return paths;
  for (auto& [name, entry] : tree.at("files").members()) paths.push_back(std::move(name));
  return paths;
} catch (const Error&) {
  return {};
}

void link_to(const fs::path& blob, const fs::path& link) {
  create_folder_of(link);
  std::error_code error;
  fs::remove(link, error);  // One whose blob was deleted.
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  // Where there are no links, huggingface_hub also keeps the file itself in the snapshot.
  if (error && !is_file(link) && std::rename(blob.c_str(), link.c_str()) != 0) cannot_write(link);
}

std::string folder_name(std::string repository) {
  if (const size_t slash = repository.find('/'); slash != std::string::npos) repository.replace(slash, 1, "--");
  return "models--" + repository;
}

}  // namespace

PartialFile::PartialFile(fs::path path)
    : path_(std::move(path)), descriptor_(open_descriptor(path_, O_WRONLY | O_CREAT | O_APPEND)) {
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) cannot_write(path_);
  size_ = status.st_size;
}

PartialFile::~PartialFile() {
  close(descriptor_);
  if (size_ == 0) unlink(path_.c_str());
}

void PartialFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) cannot_write(path_);
    if (count <= 0) continue;
    bytes.remove_prefix(count);
    size_ += count;
  }
}

void PartialFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) cannot_write(path_);
  size_ = 0;
}

void PartialFile::finish_as(const fs::path& target) {
  if (fsync(descriptor_) != 0 || std::rename(path_.c_str(), target.c_str()) != 0) cannot_write(target);
}

HubCache::HubCache(const fs::path& root, const std::string& repository)
    : folder_(root / folder_name(repository)), locks_(root / ".locks" / folder_name(repository)) {}

std::optional<std::string> HubCache::commit_of(const std::string& revision) const {
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  if (!is_plain_name(commit)) return std::nullopt;
  return commit;
}

std::optional<fs::path> HubCache::find(const std::string& commit, const std::string& path,
                                       std::optional<uint64_t> size) const {
  fs::path link = folder_ / "snapshots" / commit / path;
  std::error_code deleted;
  if (!is_file(link) || (size && fs::file_size(link, deleted) != *size)) return std::nullopt;
  return link;
}

fs::path HubCache::marker(const std::string& commit, const std::string& path, Absence absence) const {
  return folder_ / (absence == Absence::certain ? ".no_exist" : ".not_served") / commit / path;
}

bool HubCache::is_absent(const std::string& commit, const std::string& path, fs::file_time_type since) const {
  if (is_file(marker(commit, path, Absence::certain))) return true;
  const fs::path on_mirror = marker(commit, path, Absence::on_mirror);
  std::error_code deleted;
  return is_file(on_mirror) && fs::last_write_time(on_mirror, deleted) > since;
}

std::vector<std::string> HubCache::list(const std::string& commit) const {
  const fs::path snapshot = folder_ / "snapshots" / commit;
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot, error); !error && entry != end(entry); entry.increment(error)) {
    if (is_file(entry->path())) paths.push_back(entry->path().lexically_relative(snapshot).string());
  }
  return paths;
}

std::optional<std::vector<std::string>> HubCache::listing_of(const std::string& commit) const {
  std::vector<std::string> paths;
  std::ifstream ours(folder_ / ".listed" / commit);
  for (std::string path; std::getline(ours, path, '\0');) paths.push_back(path);
  if (paths.empty()) paths = paths_in_tree_file(folder_ / "trees" / (commit + ".json"));
  std::erase_if(paths, [](const std::string& path) { return !stays_in_folder(path); });
  std::ranges::sort(paths);
  return paths.empty() ? std::nullopt : std::optional(std::move(paths));
}

bool HubCache::was_listed_since(const std::string& commit, fs::file_time_type since) const {
  std::error_code never;
  return fs::last_write_time(folder_ / ".listed" / commit, never) > since;
}

bool HubCache::has_files_of_ours(const std::string& commit) const { return is_file(folder_ / ".listed" / commit); }

void HubCache::note_listing(const std::string& commit, const std::vector<std::string>& paths) const {
  std::string content;
  for (const std::string& path : paths) content += path + '\0';
  write_if_possible(folder_ / ".listed" / commit, content);
}

void HubCache::note_commit(const std::string& revision, const std::string& commit) const {
  if (revision != commit && commit_of(revision) != commit) write_if_possible(folder_ / "refs" / revision, commit);
}

void HubCache::note_absent(const std::string& commit, const std::string& path, Absence absence) const {
  const fs::path file = marker(commit, path, absence);
  std::error_code read_only;
  fs::create_directories(file.parent_path(), read_only);
  const std::ofstream empty(file);
}

fs::path HubCache::add(const std::string& commit, const std::string& path, const ExpectedBlob& expected,
                       FunctionRef<void(PartialFile&)> download, const WaitNotice& on_wait) const {
  const FileLock lock(locks_ / (expected.etag + ".lock"), [&] {
    if (on_wait) on_wait(fmt::format("waiting for another program, which is downloading {}.", printable(path)));
  });
  if (std::optional<fs::path> added_meanwhile = find(commit, path, expected.size)) return *std::move(added_meanwhile);
  const fs::path blob = folder_ / "blobs" / expected.etag;
  if (!holds_blob(blob, expected)) {
    create_folder_of(blob);
    // Other programs write their partial files out of order, so ours has a name of its own.
    const std::string unshared = lock.is_held() ? "" : fmt::format(".{:08x}", std::random_device{}());
    PartialFile partial(blob.string() + unshared + ".nybble.incomplete");
    download_checked(partial, expected, download);
    partial.finish_as(blob);
  }
  if (!has_files_of_ours(commit)) note_listing(commit, {});
  fs::path link = (folder_ / "snapshots" / commit / path).lexically_normal();
  link_to(blob.lexically_normal(), link);
  return link;
}

bool is_plain_name(std::string_view name) {
  constexpr size_t kLongest = 200;
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || contains("-_.", {&c, 1});
  };
  return !name.empty() && name.size() <= kLongest && name.front() != '.' &&
         std::ranges::all_of(lower_case(name), is_plain);
}

}  // namespace nybble
