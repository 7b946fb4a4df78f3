#include "runtime/cache.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/byte_count.h"
#include "base/cpu_features.h"
#include "base/error.h"
#include "base/file_stamp.h"
#include "runtime/build_digest.h"
#include "runtime/cache_folder.h"

namespace nybble::runtime {
namespace {

constexpr int64_t kLeastUsualLimit = int64_t{10} << 30;

std::string cache_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

// A .env file, a Dockerfile or --cache-dir=~/x leaves "~" unexpanded.
std::filesystem::path with_home(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  const std::string home = cache_variable("HOME");
  return home.empty() ? "" : home + path.substr(1);
}

std::filesystem::path find_cache_folder(const Options& options) {
  const std::string named = options.cache_dir.empty() ? cache_variable("NYBBLE_CACHE_DIR") : options.cache_dir;
  std::error_code empty_if_none;
  if (!named.empty()) return std::filesystem::absolute(with_home(named), empty_if_none);
  std::filesystem::path caches = with_home(cache_variable("XDG_CACHE_HOME"));
  if (!caches.is_absolute()) caches = with_home("~/.cache");
  return caches.is_absolute() ? caches / "nybble" : "";
}

std::optional<int64_t> find_cache_limit() {
  const std::string text = cache_variable("NYBBLE_CACHE_SIZE");
  if (text.empty()) return std::nullopt;
  const std::optional<int64_t> bytes = parse_bytes(text);
  if (!bytes) fail("NYBBLE_CACHE_SIZE is '{}'. Set it to a size such as 500M, 20G or 4Gi.", printable(text));
  return bytes;
}

// Of a folder that may have to be made first.
bool can_write_in(std::filesystem::path folder) {
  std::error_code absent;
  while (!std::filesystem::exists(folder, absent) && folder.has_relative_path()) folder = folder.parent_path();
  return std::filesystem::is_directory(folder, absent) &&
         faccessat(AT_FDCWD, folder.c_str(), W_OK | X_OK, AT_EACCESS) == 0;
}

// Writing past this would end the process with a signal.
bool is_within_file_size_limit(int64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || static_cast<rlim_t>(bytes) <= limit.rlim_cur;
}

void require_within(const std::filesystem::path& folder, int64_t limit, int64_t bytes) {
  if (bytes <= limit) return;
  fail("{}: the cache is limited to {}, and this takes {}. Raise NYBBLE_CACHE_SIZE.", folder.string(),
       bytes_text(limit), bytes_text(bytes));
}

// A record's file is this, then its bytes.
std::string record_checksum(const Digest& key, std::string_view bytes) {
  return digest_of(key.text() + digest_of(bytes).text()).text();
}

}  // namespace

Cache::Cache(const Options& options) : folder_(find_cache_folder(options)) {
  const CacheMode mode = options.cache.value_or(CacheMode::automatic);
  if (mode == CacheMode::off) return;
  set_limit_ = find_cache_limit();
  if (folder_.empty()) return;
  std::error_code absent;
  is_writable_ = mode == CacheMode::automatic && can_write_in(folder_);
  is_on_ = is_writable_ || std::filesystem::is_directory(folder_, absent);
  if (is_writable_) make_cache_private(folder_);
  spare_bytes_ = std::make_shared<std::atomic<int64_t>>(0);
}

Digest Cache::full_key(std::string_view key) {
  static const std::string machine = fmt::format("{}\n{}\n", build_digest(), cpu_name());
  return digest_of(machine + std::string(key));
}

std::optional<std::string> Cache::read_record(std::string_view key) const noexcept try {
  if (!is_on_) return std::nullopt;
  const Digest digest = full_key(key);
  const std::filesystem::path path = cache_file_path(folder_, digest, CacheFile::Kind::record);
  const std::optional<FileStamp> stamp = trusted_cache_file(path);
  if (!stamp || stamp->size > kLargestRecordFile) return std::nullopt;
  std::string content(stamp->size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(content.data(), stamp->size)) return std::nullopt;
  std::string bytes = content.substr(std::min(content.size(), digest.text().size()));
  if (!content.starts_with(record_checksum(digest, bytes))) return std::nullopt;
  note_use(path);
  return bytes;
} catch (const std::exception&) {
  return std::nullopt;
}

void Cache::write_record(std::string_view key, std::string_view bytes) const noexcept try {
  // So that the count of files is looked at now and then, however much room there is.
  constexpr int64_t kLeastCharge = 1 << 20;
  if (!is_writable_) return;
  const Digest digest = full_key(key);
  const std::string content = record_checksum(digest, bytes).append(bytes);
  const int64_t size = std::ssize(content);
  if (size > kLargestRecordFile || !is_within_file_size_limit(size)) return;
  std::error_code absent;
  const int64_t spare_bytes = *spare_bytes_ -= std::max(size, kLeastCharge);
  if (spare_bytes < 0 || !std::filesystem::exists(folder_, absent)) make_room(size);
  NewCacheFile file(cache_file_path(folder_, digest, CacheFile::Kind::record), size);
  file.write(0, std::as_bytes(std::span(content)));
  file.commit();
} catch (const std::exception&) {
  return;
}

void Cache::remove_record(std::string_view key) const {
  if (is_writable_) unlink(cache_file_path(folder_, full_key(key), CacheFile::Kind::record).c_str());
}

void Cache::note_use(const std::filesystem::path& file) const {
  if (is_writable_) utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
}

int64_t Cache::limit_bytes() const {
  if (set_limit_) return *set_limit_;
  std::error_code absent;
  const auto space = std::filesystem::space(folder_, absent);
  if (absent) return kLeastUsualLimit;
  auto room = static_cast<int64_t>(space.available);
  int64_t largest = 0;
  for (const CacheFile& file : list_cache(folder_)) {
    room += file.bytes;
    largest = std::max(largest, file.bytes);
  }
  // One model always fits. While it is being written, its file lacks the weights that are still in memory.
  constexpr int64_t kBesideLargest = int64_t{2} << 30;
  return std::max({kLeastUsualLimit, room / 2, largest + kBesideLargest});
}

void Cache::require_disk_space(int64_t bytes, int64_t more) const {
  constexpr uintmax_t kMostSpared = uintmax_t{2} << 30;
  if (set_limit_) require_within(folder_, *set_limit_, bytes);
  if (!is_within_file_size_limit(bytes)) {
    fail("{}: this process may not write a file of {}. Raise `ulimit -f`.", folder_.string(), bytes_text(bytes));
  }
  create_cache_folder(folder_);
  std::error_code left_to_writing;
  const auto space = std::filesystem::space(folder_, left_to_writing);
  // Filling the disk would harm other programs, even though the file is then removed.
  const uintmax_t spared = std::min(space.capacity / 50, kMostSpared);
  if (!left_to_writing && space.capacity != 0 && space.available < static_cast<uintmax_t>(more) + spared) {
    fail("{}: the disk has {} free, and this takes {} and leaves it {}. Free some, or set --cache-dir.",
         folder_.string(), bytes_text(static_cast<int64_t>(space.available)), bytes_text(more),
         bytes_text(static_cast<int64_t>(spared)));
  }
}

void Cache::make_room(int64_t bytes, int64_t written) const {
  constexpr int64_t kMostTrustedRoom = 256 << 20;
  NYBBLE_ASSERT(is_writable_);
  const int64_t limit = limit_bytes();
  require_within(folder_, limit, bytes);
  const int64_t for_others = limit - (bytes - written);
  if (is_within_file_size_limit(bytes))
    *spare_bytes_ = std::min(for_others - trim_cache(folder_, for_others), kMostTrustedRoom);
  require_disk_space(bytes, bytes - written);
}

}  // namespace nybble::runtime
