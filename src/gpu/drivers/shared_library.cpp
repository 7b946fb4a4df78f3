#include "gpu/drivers/shared_library.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "base/error.h"

namespace nybble::gpu {
namespace {

std::atomic<bool> g_is_forked_child = false;

}  // namespace

SharedLibrary::SharedLibrary(const char* variable, const std::vector<std::string>& names) {
  const char* const named = std::getenv(variable);
  is_named_ = named != nullptr && *named != '\0';
  const std::vector<std::string> tried = is_named_ ? std::vector<std::string>{named} : names;
  for (size_t i = 0; i < tried.size() && handle_ == nullptr; ++i)
    handle_ = dlopen((name_ = tried[i]).c_str(), RTLD_NOW);
  if (handle_ == nullptr) {
    failure_ = fmt::format("the library {} was not found", printable(tried.front()));
    return;
  }
  pthread_atfork(nullptr, nullptr, [] { g_is_forked_child = true; });
}

void* SharedLibrary::symbol(const char* name) {
  if (handle_ == nullptr) return nullptr;
  // What is already in the process comes first, so that a tool such as Oclgrind can stand in.
  void* found = is_named_ ? nullptr : dlsym(RTLD_DEFAULT, name);
  if (found == nullptr) found = dlsym(handle_, name);
  if (found == nullptr) failure_ = fmt::format("the library {} is too old to have {}", printable(name_), name);
  return found;
}

std::string SharedLibrary::path_of(const char* name) {
  Dl_info found = {};
  return dladdr(symbol(name), &found) != 0 ? found.dli_fname : "";
}

bool is_forked_child() { return g_is_forked_child; }

}  // namespace nybble::gpu
