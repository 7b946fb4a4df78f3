#pragma once

#include <filesystem>
#include <span>

namespace nybble {

// The physical performance cores that this process may use, within its affinity mask and its cgroup quota.
int usable_cores();

// The same for a process allowed on the logical CPUs `allowed`, on a system whose /proc and /sys are under `root`.
int usable_cores(const std::filesystem::path& root, std::span<const int> allowed);

}  // namespace nybble
