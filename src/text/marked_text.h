#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace nybble::text {

struct ByteRange {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

// Text in which some parts came from a user, so that no special token may be read out of them.
struct MarkedText {
  std::string text;
  std::vector<ByteRange> literal;  // In order, and apart.
};

}  // namespace nybble::text
