#include "runtime/loader.h"

#include "base/cpu_features.h"
#include "base/error.h"
#include "base/file_stamp.h"
#include "import/import.h"
#include "reference/fold.h"
#include "runtime/cache_entry.h"
#include "runtime/importance.h"
#include "runtime/platform.h"
#include "runtime/source_digest.h"

namespace nybble::runtime {
namespace {

// Few texts are longer, and room for all of a long context would keep many layers off a device.
constexpr int64_t kUsualReservedContext = 4096;

// The options that shape a program, as flags. A new option does not compile until it is sorted in here.
std::string program_flags(const CompileSettings& settings) {
  [[maybe_unused]] const auto& [bits, group, symmetric, uniform, requantize, precision, backend, no_fallback, isa,
                                threads, context, chunk, memory, memory_limit, tune, tune_budget, on_tuning, cache,
                                cache_dir, device, on_notice, keep, lora, on_packing, kv_bits, draft, calibrate,
                                on_calibrating] = settings.options;
  std::string flags = quantization_flags(settings.options);
  if (memory != MemoryMode::normal) flags += memory == MemoryMode::high ? "--memory high " : "--memory low ";
  if (!settings.optimize) flags += "NYBBLE_REWRITES=off ";
  if (no_fallback) flags += "--no-fallback ";
  return flags + fmt::format("--backend {} --isa {}", settings.backends.front()->name(), name_of(choose_isa(isa)));
}

CompiledModel compile_imported(ImportedModel imported, const ModelSource& source, CompileSettings settings) {
  // Whatever else an import comes to give must be kept too, or a load from the cache would lack it.
  auto& [graph, optional_inputs, decoder, tensors] = imported;
  settings.reserved_context = settings.options.context;
  if (decoder && settings.reserved_context == 0)
    settings.reserved_context = std::min(decoder->context, kUsualReservedContext);
  Program program = in_context(source.name, [&] {
    weigh_channels(imported, settings.options);
    return compile(std::move(imported.graph), settings);
  });
  return {std::move(program), std::move(optional_inputs), decoder};
}

// For a model that does not run from the cache: its source may be overwritten while it lives.
void copy_out_of_files(Program& program, const Options& options) {
  if (is_over_memory_limit(program, options)) return;
  for (Tensor& weight : program.weights) {
    const std::span bytes(weight.data(), weight.byte_size());
    if (!origin_of(bytes)) continue;
    const Blob copy = copy_of({.bytes = bytes});
    weight = Tensor::borrow(weight.dtype(), weight.shape(), static_cast<const void*>(copy.bytes.data()), copy.owner);
  }
}

class CachedLoad {
 public:
  CachedLoad(const ModelSource& source, const ImportSettings& import, const CompileSettings& settings,
             const Cache& cache)
      : source_(source),
        import_(import),
        settings_(settings),
        cache_(cache),
        digester_(source, cache, settings.threads) {}

  Loaded run() {
    const std::optional<Digest> recalled = digester_.recall();
    if (std::optional<Loaded> loaded = recalled ? find(*recalled) : std::nullopt) return *std::move(loaded);

    ImportedModel imported = import_model(digester_.watched_source(), import_);
    const Digest content = digester_.remember();
    // The same files may have been loaded under another name.
    if (std::optional<Loaded> loaded = content != recalled ? find(content) : std::nullopt) return *std::move(loaded);

    CacheEntry entry = entry_for(content);
    CompileSettings into_entry = settings_;
    if (cache_.is_writable()) into_entry.put_away = [&](Tensor weight) { return entry.put_away(std::move(weight)); };
    std::optional<CompiledModel> model = compile_imported(std::move(imported), source_, std::move(into_entry));
    CacheOutcome outcome;
    try {
      if (cache_.is_writable()) outcome = store(entry, model);
    } catch (const std::exception& error) {
      outcome.failure = error.what();
    }
    if (!model) model = compile_imported(import_model(source_, import_), source_, settings_);
    return {*std::move(model), std::move(outcome)};
  }

 private:
  CacheEntry entry_for(const Digest& content) {
    std::string key = fmt::format("model {} {}", content.text(), program_flags(settings_));
    for (const std::string& name : import_.overridden_inputs) key += fmt::format(" {}:{}", name.size(), name);
    key += digester_.key_of(import_.adapter);
    if (const std::optional<DeviceMemory> device = settings_.backends.front()->device_memory())
      key += fmt::format(" {} {} {}", device->key, settings_.device_bytes, settings_.options.context);
    return {cache_, key, settings_.backends, settings_.threads};
  }

  std::optional<Loaded> find(const Digest& content) {
    CacheEntry entry = entry_for(content);
    std::optional<CompiledModel> model = entry.read();
    if (!model) return std::nullopt;
    return Loaded{*std::move(model), CacheOutcome{true, entry.path(), entry.bytes()}};
  }

  CacheOutcome store(CacheEntry& entry, std::optional<CompiledModel>& model) const {
    if (is_over_memory_limit(model->program, settings_.options))
      fail("its weights alone are over the memory limit. Raise --memory-limit.");
    if (model->program.avoids_failed_kernel) fail("some of its kernels did not build. See the notices for why.");
    if (!digester_.is_unchanged()) fail("its files changed while it was loading. Try again when they are written.");
    const std::string& lora = settings_.options.lora;
    entry.write(model, {place_of(source_), (lora.empty() ? "" : "--lora " + lora + " ") + program_flags(settings_)});
    return {false, entry.path(), entry.bytes()};
  }

  const ModelSource& source_;
  const ImportSettings& import_;
  const CompileSettings& settings_;
  const Cache& cache_;
  SourceDigester digester_;
};

}  // namespace

std::string quantization_flags(const Options& options) {
  std::string flags;
  if (options.bits != 0) flags += fmt::format("--bits {} ", options.bits);
  if (const int group = options.group; group != 0)
    flags += fmt::format("--group {} ", group == Options::kPerChannel ? "channel" : std::to_string(group));
  if (options.symmetric) flags += "--symmetric ";
  if (options.uniform) flags += "--uniform ";
  if (options.requantize) flags += "--requantize ";
  for (const std::string& pattern : options.keep) flags += fmt::format("--keep {:?} ", pattern);
  if (options.precision != Precision::normal)
    flags += options.precision == Precision::high ? "--precision high " : "--precision low ";
  return flags;
}

bool is_over_memory_limit(const Program& program, const Options& options) {
  return options.memory_limit != 0 && held_bytes(program) > options.memory_limit;
}

bool rewrites_are_on() {
  const char* const setting = std::getenv("NYBBLE_REWRITES");
  return setting == nullptr || std::string_view(setting) != "off";
}

Loaded load_compiled(const ModelSource& source, const std::set<std::string>& overridden_inputs,
                     const CompileSettings& settings, const Cache& cache) {
  source.require_unchanged();
  const ImportSettings import = {.folder = reference::fold_constant,
                                 .overridden_inputs = overridden_inputs,
                                 .adapter = open_adapter(settings.options.lora),
                                 .wants_prediction_head = settings.options.memory != MemoryMode::low && !settings.edit};
  Loaded loaded = cache.is_on() && !settings.edit
                      ? CachedLoad(source, import, settings, cache).run()
                      : Loaded{compile_imported(import_model(source, import), source, settings)};
  if (loaded.cache.entry.empty()) copy_out_of_files(loaded.model.program, settings.options);
  return loaded;
}

}  // namespace nybble::runtime
