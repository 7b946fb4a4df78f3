#include "gpu/drivers/cuda/nvrtc_files.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

namespace nybble::gpu::cuda {
namespace {

using Path = std::filesystem::path;

std::vector<Path> entries_starting(const Path& folder, std::string_view start) {
  std::vector<Path> found;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    if (entry.path().filename().string().starts_with(start)) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

// The first is that of this library, if pip installed it.
std::vector<Path> package_folders(const std::vector<Path>& prefixes) {
  std::vector<Path> folders;
  Dl_info own = {};
  if (dladdr(reinterpret_cast<void*>(&nvrtc_candidates), &own) != 0) {
    for (Path folder = own.dli_fname; folder.has_relative_path(); folder = folder.parent_path()) {
      if (folder.filename() == "site-packages" || folder.filename() == "dist-packages") folders.push_back(folder);
    }
  }
  for (const Path& prefix : prefixes) {
    for (const Path& python : entries_starting(prefix / "lib", "python3")) folders.push_back(python / "site-packages");
  }
  return folders;
}

}  // namespace

std::vector<std::string> nvrtc_candidates(int driver_major) {
  constexpr int kOldestMajor = 12;
  std::vector<Path> prefixes;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* const value = std::getenv(variable); value != nullptr && *value == '/')
      prefixes.emplace_back(value);
  }
  prefixes.insert(prefixes.end(), {"/usr/local/cuda", "/opt/cuda"});

  std::vector<Path> folders = {""};
  for (const Path& prefix : prefixes) folders.insert(folders.end(), {prefix / "lib64", prefix / "lib"});
  for (const Path& packages : package_folders(prefixes)) {
    // Such as cuda_nvrtc and cu13.
    for (const Path& package : entries_starting(packages / "nvidia", "cu")) folders.push_back(package / "lib");
  }

  std::vector<std::string> names;
  for (int major = std::max(driver_major, kOldestMajor); major >= kOldestMajor; --major) {
    for (const Path& folder : folders) names.push_back(folder / fmt::format("libnvrtc.so.{}", major));
  }
  return names;
}

void open_nvrtc_builtins(const std::filesystem::path& library) {
  for (const Path& builtins : entries_starting(library.parent_path(), "libnvrtc-builtins.so."))
    dlopen(builtins.c_str(), RTLD_NOW);
}

}  // namespace nybble::gpu::cuda
