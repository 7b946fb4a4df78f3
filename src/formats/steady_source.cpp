#include "formats/steady_source.h"

#include <fcntl.h>

#include <map>
#include <mutex>
#include <utility>
#include <variant>

#include "base/descriptor.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/file_stamp.h"
#include "base/fork_safe_mutex.h"
#include "formats/companion_files.h"
#include "formats/gguf.h"

namespace nybble {
namespace {

constexpr size_t kLargestSmallFile = 256 << 10;

[[noreturn]] void refuse_changed(std::string_view model, std::string_view file) {
  fail("{}: {} has changed since the model was loaded, and is needed again. Load the model again.", model,
       printable(file));
}

// Renaming a file, linking it or changing its permissions moves only its other time.
FileStamp content_stamp(FileStamp stamp) {
  stamp.changed_ns = 0;
  return stamp;
}

// Holds the file open, since it may be renamed or deleted and still be the one that is mapped.
std::function<void()> change_check(const ModelSource& source) {
  const std::optional<FileOrigin> origin = origin_of(source.file.bytes);
  if (!origin) return [] {};
  const auto file = std::make_shared<const Descriptor>(open_descriptor(origin->path, O_RDONLY));
  if (file->get() < 0) fail_to_read(source.file.name);
  return [file, mapped = content_stamp(origin->stamp), model = source.name] {
    struct stat status{};
    if (fstat(file->get(), &status) != 0 || content_stamp(FileStamp::from(status)) != mapped)
      refuse_changed(model, "its file");
  };
}

// What an opener first gave for each path. It holds no file open: a model may have thousands.
class FirstAnswers {
 public:
  bool agrees(const std::string& path, const std::optional<Blob>& file) {
    const Identity identity = identity_of(file);
    const std::scoped_lock lock(mutex_);
    return answers_.try_emplace(path, identity).first->second == identity;
  }

 private:
  using Identity = std::variant<std::monostate, Digest, FileStamp>;

  static Identity identity_of(const std::optional<Blob>& file) {
    if (!file) return {};
    const auto origin = file->bytes.size() > kLargestSmallFile ? origin_of(file->bytes) : std::nullopt;
    if (!origin) return digest_of(file->bytes);
    // An opener may give a mapping that it made earlier, whose own stamp would never change.
    return content_stamp(FileStamp::of(origin->path).value_or(FileStamp()));
  }

  ForkSafeMutex mutex_;
  std::map<std::string, Identity> answers_;
};

FileOpener watched_opener(const ModelSource& source, const FileOpener& open) {
  if (source.saved) {
    return [open, check = source.require_unchanged](const std::string& path) {
      check();
      return open(path);
    };
  }
  return [open, first = std::make_shared<FirstAnswers>(), model = source.name](const std::string& path) {
    std::optional<Blob> file = open(path);
    if (!first->agrees(path, file)) refuse_changed(model, path);
    return file;
  };
}

}  // namespace

Blob copied_if_small(const Blob& file) { return file.bytes.size() <= kLargestSmallFile ? copy_of(file) : file; }

ModelSource watched_for_changes(ModelSource source) {
  source.require_unchanged = change_check(source);
  source.open_beside = watched_opener(source, source.open_beside);
  source.open_config = watched_opener(source, source.open_config);
  return source;
}

ModelSource with_settings_in_memory(ModelSource source) {
  if (source.kind == ModelSource::Kind::gguf) {
    const Blob file = source.description();
    const auto metadata = std::make_shared<const std::string>(Gguf::parse(file).without_tensors());
    release_mapped_pages(file.bytes.first(metadata->size()));
    source.kept_description = Blob{file.name, std::as_bytes(std::span(*metadata)), metadata};
  }
  if (!source.downloads) {
    const auto kept = std::make_shared<CompanionAnswers>(look_for_companion_files(source));
    for (auto& [path, file] : *kept) {
      if (file) file = copy_of(*file);
    }
    source.open_config = [kept, open = source.open_config](const std::string& path) {
      const auto found = kept->find(path);
      return found != kept->end() ? found->second : open(path);
    };
  }
  return source;
}

}  // namespace nybble
