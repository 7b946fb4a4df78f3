#include <ctime>

#include "base/error.h"
#include "commands.h"
#include "runtime/cache_entry.h"
#include "runtime/cache_folder.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

using runtime::CacheFile;

bool is_model(const CacheFile& file) {
  return file.kind == CacheFile::Kind::model || file.kind == CacheFile::Kind::calibrated;
}

struct CacheTotals {
  int64_t models = 0;
  int64_t records = 0;
  int64_t bytes = 0;

  explicit CacheTotals(const std::vector<CacheFile>& files) {
    for (const CacheFile& file : files) {
      models += is_model(file) ? 1 : 0;
      records += file.kind == CacheFile::Kind::record ? 1 : 0;
      bytes += file.bytes;
    }
  }

  std::string text() const {
    return fmt::format("{} model{} and {} record{}, {}", models, models == 1 ? "" : "s", records,
                       records == 1 ? "" : "s", bytes_text(bytes));
  }
};

std::time_t last_use(const CacheFile& file) { return file.used_ns / 1'000'000'000; }

std::string local_time_text(std::time_t time) {
  std::tm parts{};
  char text[32] = "";
  if (localtime_r(&time, &parts) != nullptr) std::strftime(text, sizeof text, "%Y-%m-%d %H:%M", &parts);
  return text;
}

void list_entries(const runtime::Cache& cache, bool json) {
  const std::vector<CacheFile> files = runtime::list_cache(cache.folder());
  const CacheTotals totals(files);
  JsonObject entries = JsonObject::array();
  std::vector<std::vector<std::string>> rows = {{"size", "last used", "model", "options"}};
  for (const CacheFile& file : files) {
    if (!is_model(file)) continue;
    const char* const unlabelled = file.kind == CacheFile::Kind::calibrated ? "(calibrated weights)" : "(damaged)";
    const runtime::EntryLabel label = runtime::read_entry_label(file.path).value_or(runtime::EntryLabel{unlabelled});
    entries.push_back({{"model", label.model},
                       {"options", label.options},
                       {"bytes", file.bytes},
                       {"last_used", last_use(file)},
                       {"path", file.path.string()}});
    rows.push_back({bytes_text(file.bytes), local_time_text(last_use(file)), label.model, label.options});
  }
  if (json) {
    return print_json({{"folder", cache.folder().string()},
                       {"bytes", totals.bytes},
                       {"limit_bytes", cache.limit_bytes()},
                       {"records", totals.records},
                       {"entries", entries}});
  }
  fmt::print("{}: {} of at most {}\n", printable(cache.folder().string()), totals.text(),
             bytes_text(cache.limit_bytes()));
  if (totals.models > 0) print_table("rlll", rows);
}

void clear_entries(const runtime::Cache& cache, bool json) {
  const CacheTotals removed(runtime::clear_cache(cache.folder()));
  if (json) {
    return print_json({{"folder", cache.folder().string()},
                       {"removed_entries", removed.models},
                       {"removed_records", removed.records},
                       {"removed_bytes", removed.bytes}});
  }
  fmt::print("{}: removed {}\n", printable(cache.folder().string()), removed.text());
}

}  // namespace

void cache(const Request& request) {
  const runtime::Cache found(request.options);
  if (found.folder().empty()) fail("the cache has no folder, since HOME is not set. Set --cache-dir.");
  (request.clears_cache ? clear_entries : list_entries)(found, request.json);
}

}  // namespace nybble::cli
