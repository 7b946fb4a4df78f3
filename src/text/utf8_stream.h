#pragma once

#include <string>
#include <string_view>

namespace nybble::text {

// Turns bytes that arrive in pieces into valid UTF-8. The text is the same wherever the pieces are cut.
class Utf8Stream {
 public:
  // The whole characters so far, with U+FFFD for invalid bytes. Holds back a character that is still incomplete.
  std::string push(std::string_view bytes);
  // U+FFFD if something was held back. The stream can then be used again.
  std::string finish();

 private:
  std::string held_;
};

}  // namespace nybble::text
