// A setting is read, known to be harmless, or refused. This is that rule, for JSON files, GGUF keys and ONNX nodes.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "base/function_ref.h"

namespace nybble {

// Whether a setting that nothing read leaves every result as it is.
using IsHarmless = FunctionRef<bool(std::string_view name)>;

// Whether `name` fits one of the patterns, in which * stands for any text.
bool matches_any(std::string_view name, std::span<const char* const> patterns);

// The names that were asked of one source of settings. Any thread may add to them.
class ReadSettings {
 public:
  void add(std::string_view name);

  // Those of `present` that were neither read nor are harmless.
  std::vector<std::string> unread(std::vector<std::string> present, IsHarmless is_harmless) const;

 private:
  mutable ForkSafeMutex mutex_;
  std::set<std::string, std::less<>> names_;
};

// Unless `unread` is empty, throws "the `noun` 'a' is not supported, and may change the result. `remedy`".
void refuse_settings(const std::vector<std::string>& unread, std::string_view noun, std::string_view remedy);

}  // namespace nybble
