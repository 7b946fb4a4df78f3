#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/error.h"
#include "plan/device_error.h"

namespace nybble::gpu {

// With the first error in a compiler's log.
inline DeviceError build_error(std::string_view entry, std::string_view log) {
  constexpr size_t kLongest = 300;
  const size_t error = log.find("error");
  const size_t start = error == std::string::npos ? 0 : log.rfind('\n', error) + 1;
  const size_t end = log.find_first_of(std::string_view("\n\0", 2), start);
  return DeviceError(fmt::format("the kernel {} did not build: {}", entry,
                                 printable(log.substr(start, std::min(end - start, kLongest)))));
}

}  // namespace nybble::gpu
