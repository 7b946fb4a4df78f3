#pragma once

#include <string>
#include <vector>

namespace nybble::gpu {

// A vendor's library, which is never unloaded.
class SharedLibrary {
 public:
  // The one that the environment variable names, or else the first of `names` that opens.
  SharedLibrary(const char* variable, const std::vector<std::string>& names);

  // Sets `function`, or else the failure.
  template <class Function>
  void find(Function& function, const char* name) {
    function = reinterpret_cast<Function>(symbol(name));
  }

  // The file in which a function was found. Empty if it was not.
  std::string path_of(const char* name);

  // Why it cannot be used. Empty if it can.
  const std::string& failure() const { return failure_; }

 private:
  void* symbol(const char* name);

  void* handle_ = nullptr;
  bool is_named_ = false;
  std::string name_;
  std::string failure_;
};

// Whether this process is a fork of one that had opened such a library. Their threads and handles do not survive that.
bool is_forked_child();

}  // namespace nybble::gpu
