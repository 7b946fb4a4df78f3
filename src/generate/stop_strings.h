#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nybble::generate {

// Passes on streamed text up to the stop string that is completed first, however the text is cut into pieces.
class StopStrings {
 public:
  // None may be empty.
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  // Gives the text that is now known to come before any stop string. Not to be called once one is found.
  std::string push(std::string_view text);
  // Gives what was held back, at the end of the text.
  std::string finish() { return std::exchange(held_, {}); }

  bool found() const { return !found_.empty(); }
  const std::string& found_string() const { return found_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::string found_;
};

}  // namespace nybble::generate
