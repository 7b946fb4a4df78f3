#include "base/error.h"
#include "commands.h"
#include "formats/companion_files.h"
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

std::string tuning_text(const TuningReport& report) {
  if (report.measured + report.left_out == 0) return "nothing new";
  std::string text = fmt::format("{:.1f} s; {} of {} kinds of step got a faster kernel", report.seconds, report.changed,
                                 report.measured);
  if (report.left_out > 0) text += fmt::format(", and {} are left for another run", report.left_out);
  return text;
}

}  // namespace

void compile(const Request& request) {
  require_writable_cache(request.options);
  Request tuning = request;
  if (request.options.tune == TuneMode::cached) tuning.options.tune = TuneMode::full;
  const LoadedModel loaded = load_model(tuning);
  const runtime::Model& model = *loaded.model;
  model.admit(request.shapes);
  const runtime::CacheOutcome& outcome = model.cache_outcome();
  if (outcome.entry.empty()) fail("{} was not cached: {}", model.source().name, outcome.failure);
  // So that the model is whole when there is no network.
  if (model.source().downloads) look_for_companion_files(model.source());
  model.tune(request.shapes);
  const TuningReport report = model.platform().tuning();

  if (request.json) {
    return print_json({{"cache_hit", outcome.is_hit},
                       {"entry", outcome.entry.string()},
                       {"entry_bytes", outcome.entry_bytes},
                       {"weight_bytes", model.program().weight_bytes},
                       {"load_ms", loaded.load_ms},
                       {"tuning", to_json(report)}});
  }
  print_table("ll", {{"entry", outcome.entry.string()},
                     {"size", bytes_text(outcome.entry_bytes)},
                     {"load", fmt::format("{:.0f} ms{}", loaded.load_ms, outcome.is_hit ? ", already cached" : "")},
                     {"tuning", tuning_text(report)}});
}

}  // namespace nybble::cli
