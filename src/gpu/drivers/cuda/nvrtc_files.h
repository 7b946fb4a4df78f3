// Where NVRTC's libraries are, which is seldom on the loader's path.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace nybble::gpu::cuda {

// The newest that the driver can use come first: on the loader's path, in a toolkit, and among conda's and pip's
// packages.
std::vector<std::string> nvrtc_candidates(int driver_major);

// NVRTC opens these by their bare name when it first compiles, and finds them only if they are open already.
void open_nvrtc_builtins(const std::filesystem::path& library);

}  // namespace nybble::gpu::cuda
