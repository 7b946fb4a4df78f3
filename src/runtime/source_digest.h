// What a model's files hold, in one hash: each file that its import opens, and each that it looks for in vain.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file_stamp.h"
#include "formats/adapter_files.h"
#include "formats/model_source.h"
#include "runtime/cache.h"

namespace nybble::runtime {

// Only an import knows which files a model has, so the cache keeps their list. It also maps each large file's stamp to
// the hash of its content. With both, a model that was loaded before is known again without being read.
class SourceDigester {
 public:
  // The source and the cache must outlive it.
  SourceDigester(const ModelSource& source, const Cache& cache, int threads);
  SourceDigester(const SourceDigester&) = delete;
  SourceDigester& operator=(const SourceDigester&) = delete;

  // The digest that an import gave before, if every file that it asked for is as it was then.
  std::optional<Digest> recall();

  // The source to import from. It must not outlive this.
  ModelSource watched_source();
  // After the import: the digest of what it asked for, which `recall` will give from now on.
  Digest remember() const;

  // Of one file, which need not be the source's.
  Digest hash(const Blob& file);
  // What a key must have of one. Empty without.
  std::string key_of(const std::optional<AdapterFiles>& adapter);

  // Whether what has been read since is sure to be what was hashed.
  bool is_unchanged() const;

 private:
  struct HashedFile {
    Blob file;
    Digest digest;
    std::optional<FileOrigin> origin;  // Only if its stamp would show a change.
  };

  std::string line_for(char opener, const std::string& path, const std::optional<Blob>& file);

  const ModelSource& source_;
  const Cache& cache_;
  int threads_;
  std::vector<HashedFile> hashed_;
  std::string first_line_;
  std::string list_key_;
  std::string list_;
};

// A local model's absolute path, or else its name.
std::string place_of(const ModelSource& source);

}  // namespace nybble::runtime
