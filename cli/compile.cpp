#include "base/error.h"
#include "commands.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

// Before the model is downloaded or loaded.
void require_writable_cache(const Options& options) {
  if (options.cache.value_or(CacheMode::automatic) != CacheMode::automatic)
    fail("compile fills the cache, which --cache forbids. Leave that option out.");
  const runtime::Cache cache(options);
  if (cache.folder().empty()) fail("the cache has no folder, since HOME is not set. Set --cache-dir.");
  if (!cache.is_writable())
    fail("{}: cannot write to the cache. Set --cache-dir to a folder that is writable.", cache.folder().string());
}

}  // namespace

void compile(const Request& request) {
  require_writable_cache(request.options);
  const LoadedModel loaded = load_model(request);
  const runtime::Model& model = *loaded.model;
  const runtime::CacheOutcome& outcome = model.cache_outcome();
  if (outcome.entry.empty()) fail("{} was not cached: {}", model.source().name, outcome.failure);
  model.forecast(request.shapes);  // Refuses shapes that the model would not run.

  if (request.json) {
    return print_json({{"cache_hit", outcome.is_hit},
                       {"entry", outcome.entry.string()},
                       {"entry_bytes", outcome.entry_bytes},
                       {"weight_bytes", model.program().weight_bytes},
                       {"load_ms", loaded.load_ms}});
  }
  print_table("ll", {{"entry", outcome.entry.string()},
                     {"size", bytes_text(outcome.entry_bytes)},
                     {"load", fmt::format("{:.0f} ms{}", loaded.load_ms, outcome.is_hit ? ", already cached" : "")}});
}

}  // namespace nybble::cli
