#include "calibrate/loading.h"

#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "calibrate/saving.h"
#include "compile/inventory.h"
#include "formats/saved_model.h"
#include "media/image_settings.h"
#include "reference/fold.h"
#include "runtime/cache_folder.h"
#include "runtime/loader.h"

namespace nybble::calibration {
namespace {

using runtime::CacheFile;
using SharedModel = std::shared_ptr<const runtime::Model>;

// The files outlast builds, since they take so long to make. A method that is worth the wait again raises this.
constexpr int kMethodVersion = 1;
// A smaller model calibrates in seconds.
constexpr int64_t kAnnouncedWeights = 10'000'000;

// A name in the system's temporary folder, which only this user can enter.
class TemporaryOutput {
 public:
  TemporaryOutput() {
    std::string name = std::filesystem::temp_directory_path() / "nybble-XXXXXX";
    if (mkdtemp(name.data()) == nullptr)
      fail("the folder {} could not be made. Set TMPDIR to a writable folder, or turn the cache on.", printable(name));
    folder_ = name;
  }
  TemporaryOutput(const TemporaryOutput&) = delete;
  TemporaryOutput& operator=(const TemporaryOutput&) = delete;
  ~TemporaryOutput() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::filesystem::path path() const { return folder_ / "calibrated.nyb"; }

 private:
  std::filesystem::path folder_;
};

bool is_whole(const Blob& file) try {
  SavedModel(file).read_tensors();
  return true;
} catch (const Error&) {
  return false;
}

class CalibratedLoad {
 public:
  CalibratedLoad(const ModelSource& source, const Options& options, const ImageOptions& images)
      : source_(source),
        options_(options),
        images_(images),
        cache_(options),
        digester_(source, cache_, runtime::resolve_threads(options.threads)) {}

  // Null if the model turns out not to call for calibration.
  SharedModel run() {
    if (const std::optional<Digest> content = digester_.recall()) {
      if (SharedModel model = from_cache(*content)) return model;
    }
    const ImportedModel imported = import_model(digester_.watched_source(), {.folder = reference::fold_constant});
    if (!calls_for_calibration(options_, &imported)) return nullptr;
    if (options_.bits == 0) {
      fail("{}: nothing is to be rounded, so there is no use for the data '{}'. Give --bits too.", source_.name,
           printable(options_.calibrate));
    }
    const Digest content = digester_.remember();
    if (SharedModel model = from_cache(content)) return model;

    int64_t weights = 0;
    for (const Inventory::Matrix& matrix : take_inventory(imported.graph, {}).matrices)
      weights += matrix.weights.format.shape.size();
    const std::filesystem::path kept = path_for(content);
    const bool is_kept = !kept.empty() && has_room(weights * (options_.bits + 2) / 8);
    if (weights >= kAnnouncedWeights) {
      tell(fmt::format("calibrating {}, which takes minutes {}. `--calibrate none` only rounds it.",
                       printable(source_.name),
                       is_kept ? "the first time" : "each time, since the cache cannot keep it"));
    }
    return is_kept ? calibrate_into(kept) : calibrate_into(TemporaryOutput().path());
  }

 private:
  void tell(const std::string& notice) const {
    if (options_.on_notice) options_.on_notice(notice);
  }

  ModelSource source_to_save() const { return with_image_settings(source_, images_); }

  std::filesystem::path path_for(const Digest& content) {
    const std::string key = cache_.is_on() ? job_key({source_to_save(), options_}, content, digester_) : "";
    if (key.empty()) return {};
    return cache_file_path(cache_.folder(), digest_of(fmt::format("{} {}", kMethodVersion, key)),
                           CacheFile::Kind::calibrated);
  }

  bool has_room(int64_t bytes) const try {
    if (cache_.is_writable()) cache_.make_room(bytes);
    return cache_.is_writable();
  } catch (const Error&) {
    return false;
  }

  SharedModel open(Blob file) const {
    ModelSource saved = model_source_from_memory(std::move(file), {});
    saved.name = source_.name;
    Options options = options_;
    options.requantize = false;
    options.lora.clear();
    return std::make_shared<const runtime::Model>(std::move(saved), options);
  }

  SharedModel from_cache(const Digest& content) {
    const std::filesystem::path path = path_for(content);
    if (path.empty() || !runtime::trusted_cache_file(path)) return nullptr;
    const Blob file = map_file(path);
    try {
      return open(file);
    } catch (const Error&) {
      if (is_whole(file)) throw;
      return nullptr;
    }
  }

  SharedModel calibrate_into(const std::filesystem::path& path) const {
    const QuantizeResult result =
        save_quantized({source_to_save(), options_, 0, images_}, true, path, options_.on_calibrating);
    std::filesystem::permissions(path, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
    for (const std::string& notice : result.notices) tell(notice);
    return open(map_file(path));
  }

  const ModelSource& source_;
  const Options& options_;
  const ImageOptions& images_;
  runtime::Cache cache_;
  runtime::SourceDigester digester_;
};

}  // namespace

std::shared_ptr<const runtime::Model> load_model(ModelSource source, const Options& options,
                                                 const ImageOptions& images) {
  const bool may_be_decoder = source.kind != ModelSource::Kind::onnx;
  if (calls_for_calibration(options, nullptr) && (may_be_decoder || !options.calibrate.empty())) {
    if (SharedModel model = CalibratedLoad(source, options, images).run()) return model;
  }
  return std::make_shared<const runtime::Model>(std::move(source), options);
}

}  // namespace nybble::calibration
