// A list has a line for each file that was asked for: its opener's letter, its digest or dashes, its path and a NUL.
#include "runtime/source_digest.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace nybble::runtime {
namespace {

constexpr char kBeside = 'b';
constexpr char kConfig = 'c';
constexpr std::string_view kNoFile = "--------------------------------";

// A smaller file is hashed faster than a record is read.
constexpr size_t kSmallestStampedFile = 256 << 10;

std::optional<FileOrigin> settled_origin(const Blob& file) {
  std::optional<FileOrigin> origin = file.bytes.size() >= kSmallestStampedFile ? origin_of(file.bytes) : std::nullopt;
  return origin && origin->stamp.is_settled() && FileStamp::of(origin->path) == origin->stamp ? origin : std::nullopt;
}

std::string stamp_key(const FileOrigin& origin, size_t bytes) {
  const auto& [device, inode, size, modified_ns, changed_ns] = origin.stamp;
  return fmt::format("stamp {} {} {} {} {} {} {}", device, inode, size, modified_ns, changed_ns, origin.offset, bytes);
}

}  // namespace

SourceDigester::SourceDigester(const ModelSource& source, const Cache& cache, int threads)
    : source_(source), cache_(cache), threads_(threads) {
  first_line_ = fmt::format("{} {}\n", static_cast<int>(source.kind), hash(source.file).text());
  list_key_ = fmt::format("files {}{}", first_line_, place_of(source));
}

Digest SourceDigester::hash(const Blob& file) {
  std::optional<FileOrigin> origin = settled_origin(file);
  const auto is_unchanged_since = [&] { return FileStamp::of(origin->path) == origin->stamp; };
  Digest digest;
  const std::string key = origin ? stamp_key(*origin, file.bytes.size()) : "";
  if (const auto record = origin ? cache_.read_record(key) : std::nullopt; record && record->size() == sizeof digest) {
    std::memcpy(static_cast<void*>(&digest), record->data(), sizeof digest);
  } else {
    digest = digest_in_pieces(file.bytes, threads_, MappedPages::release);
    if (origin && is_unchanged_since()) cache_.write_record(key, {reinterpret_cast<char*>(&digest), sizeof digest});
  }
  hashed_.push_back({file, digest, std::move(origin)});
  return digest;
}

std::string SourceDigester::line_for(char opener, const std::string& path, const std::optional<Blob>& file) {
  return opener + (file ? hash(*file).text() : std::string(kNoFile)) + path + '\0';
}

std::optional<Digest> SourceDigester::recall() try {
  const std::optional<std::string> list = cache_.read_record(list_key_);
  if (!list) return std::nullopt;
  // An import that has had the same answers so far asks the same next, so this opens and downloads nothing in vain.
  for (size_t first = 0; first < list->size();) {
    const char opener = (*list)[first];
    const std::string path = list->c_str() + std::min(first + 1 + kNoFile.size(), list->size());
    const std::string line =
        line_for(opener, path, (opener == kBeside ? source_.open_beside : source_.open_config)(path));
    if (list->compare(first, line.size(), line) != 0) return std::nullopt;
    first += line.size();
  }
  return digest_of(first_line_ + *list);
} catch (const Error&) {
  return std::nullopt;  // The import will meet the same error, and say more about it.
}

ModelSource SourceDigester::watched_source() {
  hashed_.resize(1);
  const auto watching = [this](char opener, const FileOpener& open) -> FileOpener {
    return [this, opener, &open](const std::string& path) {
      std::optional<Blob> file = open(path);
      list_ += line_for(opener, path, file);
      return file;
    };
  };
  ModelSource watched = source_;
  watched.open_beside = watching(kBeside, source_.open_beside);
  watched.open_config = watching(kConfig, source_.open_config);
  return watched;
}

Digest SourceDigester::remember() const {
  if (cache_.read_record(list_key_) != list_) cache_.write_record(list_key_, list_);
  return digest_of(first_line_ + list_);
}

std::string SourceDigester::key_of(const std::optional<AdapterFiles>& adapter) {
  if (!adapter) return "";
  return " adapter " + hash(adapter->weights).text() +
         (adapter->config ? digest_of(adapter->config->bytes).text() : "");
}

bool SourceDigester::is_unchanged() const {
  return std::ranges::all_of(hashed_, [this](const HashedFile& hashed) {
    if (hashed.origin && FileStamp::of(hashed.origin->path) == hashed.origin->stamp) return true;
    // Reading a mapped file that has been cut short would end the process.
    if (const std::optional<FileOrigin> origin = origin_of(hashed.file.bytes)) {
      const std::optional<FileStamp> now = FileStamp::of(origin->path);
      if (now && now->size != origin->stamp.size) return false;
    }
    return digest_in_pieces(hashed.file.bytes, threads_, MappedPages::release) == hashed.digest;
  });
}

std::string place_of(const ModelSource& source) {
  std::error_code not_a_path;
  const bool is_local = std::filesystem::exists(source.name, not_a_path);
  return is_local ? std::filesystem::absolute(source.name, not_a_path).lexically_normal().string() : source.name;
}

}  // namespace nybble::runtime
