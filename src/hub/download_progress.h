#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace nybble {

// Called as a file arrives. `total` is 0 while it is unknown. A download's last call, and no other, has
// done == total > 0. It may be null, and may throw to cancel.
using DownloadProgress = std::function<void(std::string_view file, uint64_t done, uint64_t total)>;

// Told why a download is about to wait: for another try, or for another program. It may be null.
using WaitNotice = std::function<void(const std::string&)>;

}  // namespace nybble
