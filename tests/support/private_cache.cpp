// Linked into every test program, so that each run has an empty cache of its own, and never the user's.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace nybble::test {
namespace {

class PrivateCache {
 public:
  PrivateCache() {
    std::error_code none;
    folder_ = (std::filesystem::temp_directory_path(none) / "nybble-test-cache-XXXXXX").string();
    if (mkdtemp(folder_.data()) == nullptr) folder_.clear();
    setenv("NYBBLE_CACHE_DIR", folder_.empty() ? "/dev/null" : folder_.c_str(), 1);
    unsetenv("NYBBLE_CACHE_SIZE");
  }

  ~PrivateCache() {
    std::error_code ignored;
    if (getpid() == owner_ && !folder_.empty()) std::filesystem::remove_all(folder_, ignored);
  }

 private:
  std::string folder_;
  pid_t owner_ = getpid();
};

const PrivateCache kPrivateCache;

}  // namespace
}  // namespace nybble::test
