#include "base/cpu_count.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <numeric>
#include <set>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace nybble {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

int64_t first_number(const fs::path& path) {
  int64_t number = 0;
  std::ifstream(path) >> number;
  return number;
}

// Whether a list such as "0-3,8" holds `cpu`.
bool list_holds(const std::string& list, int cpu) {
  std::istringstream stream(list);
  for (int first = 0; stream >> first; stream.ignore()) {
    int last = first;
    if (stream.peek() == '-') stream.ignore() >> last;
    if (first <= cpu && cpu <= last) return true;
  }
  return false;
}

int performance_cores(const fs::path& root, std::span<const int> allowed) {
  const auto folder = [&](int cpu) { return root / fmt::format("sys/devices/system/cpu/cpu{}", cpu); };
  int64_t top_capacity = 0;
  for (const int cpu : allowed) top_capacity = std::max(top_capacity, first_number(folder(cpu) / "cpu_capacity"));

  // Intel lists its efficiency cores; Arm gives them well under half the capacity of the fastest.
  const std::string intel_efficiency = first_line(root / "sys/devices/cpu_atom/cpus");
  std::set<std::string> all;
  std::set<std::string> fast;
  for (const int cpu : allowed) {
    const std::string siblings = first_line(folder(cpu) / "topology/thread_siblings_list");
    const std::string core = siblings.empty() ? std::to_string(cpu) : siblings;
    all.insert(core);
    if (!list_holds(intel_efficiency, cpu) && 2 * first_number(folder(cpu) / "cpu_capacity") >= top_capacity) {
      fast.insert(core);
    }
  }
  return static_cast<int>(fast.empty() ? all.size() : fast.size());
}

// The whole cores in one cgroup's quota, under version 2's file or version 1's two. A further thread for a part of a
// core would be throttled while the others wait for it.
int64_t quota_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    quota = first_number(group / "cpu.cfs_quota_us");
    period = first_number(group / "cpu.cfs_period_us");
  }
  return quota > 0 && period > 0 ? quota / period : INT_MAX;
}

// The tightest quota from this process's cgroup up. In a container only the mount's root may exist.
int64_t cgroup_quota(const fs::path& root) {
  int64_t cores = INT_MAX;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {  // "ID:CONTROLLERS:PATH"
    const size_t first_colon = line.find(':');
    const size_t second_colon = line.find(':', first_colon + 1);
    if (second_colon == std::string::npos) continue;
    const std::string controllers = line.substr(first_colon + 1, second_colon - first_colon - 1);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    fs::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    cores = std::min(cores, quota_of(group));
    for (const fs::path& part : fs::path(line.substr(second_colon + 1)).relative_path()) {
      group /= part;
      cores = std::min(cores, quota_of(group));
    }
  }
  return cores;
}

std::vector<int> allowed_cpus() {
  std::vector<int> allowed;
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) allowed.push_back(cpu);
    }
    return allowed;
  }
#endif
  allowed.resize(std::thread::hardware_concurrency());
  std::iota(allowed.begin(), allowed.end(), 0);
  return allowed;
}

}  // namespace

int usable_cores(const fs::path& root, std::span<const int> allowed) {
  return static_cast<int>(
      std::max<int64_t>(1, std::min<int64_t>(performance_cores(root, allowed), cgroup_quota(root))));
}

int usable_cores() {
  static const int cores = usable_cores("/", allowed_cpus());
  return cores;
}

}  // namespace nybble
