// A stand-in for libcuda that runs no kernel. It checks contexts, handles, memory ranges and launches, and does queued
// copies only when their stream is waited for.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fake_cuda {

struct Launch {
  std::string function;
  unsigned groups = 0;
  unsigned group_size = 0;
  std::vector<uint64_t> pointers;
  int32_t first_parameter = 0;
  bool is_from_graph = false;
  bool overlaps = false;
};

struct Control {
  // What the test sets.
  int capability = 86;
  size_t pointer_count = 0;  // Of each launch.
  std::string failing_function;

  // What it finds.
  std::vector<std::string> misuses;
  std::vector<Launch> launches;
  int live_handles = 0;
  int pushed_contexts = 0;
  int pageable_copies = 0;
  int most_dynamic_bytes = 0;
};

Control& control();

}  // namespace fake_cuda
