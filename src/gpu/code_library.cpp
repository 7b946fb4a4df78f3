#include "gpu/code_library.h"

#include <algorithm>

#include "base/cancellation.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/thread_pool.h"

namespace nybble::gpu {

std::shared_ptr<const Code> CodeLibrary::get(const Source& source) {
  std::unique_lock lock(mutex_);
  auto found = entries_.find(source);
  std::packaged_task<std::shared_ptr<const Code>()> build;
  if (found == entries_.end()) {
    Cancellation::current().check();
    build = decltype(build)([&] { return load_or_compile(source); });
    found = entries_.emplace(source, build.get_future()).first;
  }
  const auto entry = found->second;
  lock.unlock();
  if (build.valid()) build();
  return entry.get();
}

void CodeLibrary::prepare(std::span<const Source> sources, int threads) {
  std::vector<const Source*> missing;
  for (const Source& source : sources) {
    const auto is_same = [&](const Source* other) { return *other == source; };
    if (!has(source) && std::ranges::none_of(missing, is_same)) missing.push_back(&source);
  }
  parallel_for(threads, std::ssize(missing), [&](int64_t index, int) {
    try {
      get(*missing[index]);
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): its entry keeps the error.
    }
  });
}

bool CodeLibrary::has(const Source& source) const {
  const std::scoped_lock lock(mutex_);
  return entries_.contains(source);
}

CodeLibrary::Counts CodeLibrary::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

std::shared_ptr<const Code> CodeLibrary::load_or_compile(const Source& source) {
  const DeviceInfo& info = device_.info();
  const std::string text = source_text(source, device_.prelude(), info.has_half);
  const std::string key = fmt::format("kernel {} {}", info.key(), digest_of(text).text());
  if (const std::optional<std::string> binary = store_.read ? store_.read(key) : std::nullopt) {
    try {
      std::shared_ptr<const Code> code = device_.load(*binary, source.name);
      const std::scoped_lock lock(mutex_);
      ++counts_.loaded;
      return code;
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): a driver may change and keep its version.
    }
  }
  std::shared_ptr<const Code> code = device_.compile(text, source.name);
  if (const std::string binary = store_.write ? code->binary() : ""; !binary.empty()) store_.write(key, binary);
  const std::scoped_lock lock(mutex_);
  ++counts_.compiled;
  return code;
}

}  // namespace nybble::gpu
