// A kernel's text, from its files and constants.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace nybble::gpu {

using Constants = std::map<std::string, std::string>;

// One compilation of kernels/NAME.cl.
struct Source {
  std::string name;
  int group_size = 1;
  Constants constants;
  int64_t dynamic_bytes = 0;  // Of its DYNAMIC_SHARED memory.
  // `#include EACH_PART` stands for a copy of this file for each of the parts, which has its constants too.
  std::string part_file;
  std::vector<Constants> parts;

  auto operator<=>(const Source&) const = default;
};

// What is compiled: the constants, the prelude, and the kernel with all that it includes.
std::string source_text(const Source& source, std::string_view prelude, bool has_half);

}  // namespace nybble::gpu
