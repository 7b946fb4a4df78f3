#pragma once

#include <filesystem>
#include <optional>

#include "base/file_stamp.h"
#include "nybble/error.h"

namespace nybble {

// Keeps a piece of work from replacing one of its own inputs. While it exists, map_file on this thread refuses the file
// that is now at `output`, under any name or link.
class OutputGuard {
 public:
  class Refusal : public Error {
   public:
    using Error::Error;
  };

  // An empty path guards nothing.
  explicit OutputGuard(std::filesystem::path output);
  OutputGuard(const OutputGuard&) = delete;
  OutputGuard& operator=(const OutputGuard&) = delete;
  ~OutputGuard();

  // Whether this thread's output would replace a file.
  static bool is_active();
  // For an input that may never be mapped.
  static void check(const std::filesystem::path& input);

 private:
  std::filesystem::path output_;
  std::optional<FileStamp> replaced_;
  const OutputGuard* outer_;
};

}  // namespace nybble
