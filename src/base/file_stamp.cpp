#include "base/file_stamp.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

namespace nybble {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;

int64_t nanoseconds_of(const timespec& time) {
  constexpr int64_t kFarthestSecond = 4 * kSecondNs;
  return std::clamp<int64_t>(time.tv_sec, -kFarthestSecond, kFarthestSecond) * kSecondNs + time.tv_nsec;
}

}  // namespace

FileStamp FileStamp::from(const struct stat& status) {
#ifdef __APPLE__
  const timespec times[] = {status.st_mtimespec, status.st_ctimespec};
#else
  const timespec times[] = {status.st_mtim, status.st_ctim};
#endif
  return {static_cast<uint64_t>(status.st_dev), status.st_ino, status.st_size, nanoseconds_of(times[0]),
          nanoseconds_of(times[1])};
}

std::optional<FileStamp> FileStamp::of(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return from(status);
}

bool FileStamp::is_settled() const {
  // File times advance in ticks of up to 10 ms, or of up to 2 s where they have no fraction.
  constexpr int64_t kFineTicksNs = 50'000'000;
  // A write sets the times as it begins, and may then go on for as long as the whole file takes.
  constexpr int64_t kWritingNsPerByte = 2;
  const int64_t now_ns = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  const auto is_far = [&](int64_t time_ns) {
    const int64_t ticks_ns = time_ns % kSecondNs == 0 ? 2 * kSecondNs + kFineTicksNs : kFineTicksNs;
    return std::abs(now_ns - time_ns) > ticks_ns + size * kWritingNsPerByte;
  };
  // Images that are built to be reproducible give every file the time 0, whatever it holds.
  return changed_ns > kSecondNs && is_far(modified_ns) && is_far(changed_ns);
}

}  // namespace nybble
