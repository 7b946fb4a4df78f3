// Files for tests: scratch folders, and the public data that NYBBLE_TEST_DATA names.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "nybble/error.h"

namespace nybble::test {

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = (std::filesystem::temp_directory_path() / "nybble-test-XXXXXX").string();
    path_ = mkdtemp(pattern.data());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  // Creates the file and the folders above it.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const {
    std::filesystem::path file = path_ / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }

 private:
  std::filesystem::path path_;
};

inline std::filesystem::path data_folder() {
  const char* folder = std::getenv("NYBBLE_TEST_DATA");
  return folder == nullptr ? "" : folder;
}

// Matches a callable that throws an Error whose message holds every one of `parts`.
template <class... Parts>
auto fails_with(const Parts&... parts) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr(std::string(parts))...));
}

}  // namespace nybble::test

#define SKIP_WITHOUT_TEST_DATA() \
  if (::nybble::test::data_folder().empty()) GTEST_SKIP() << "NYBBLE_TEST_DATA is not set"
