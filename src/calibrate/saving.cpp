#include "calibrate/saving.h"

#include <algorithm>

#include "base/atomic_file.h"
#include "base/cpu_features.h"
#include "base/error.h"
#include "base/output_guard.h"
#include "calibrate/quick_check.h"
#include "compile/inventory.h"
#include "compile/recipe.h"
#include "formats/companion_files.h"
#include "runtime/backends.h"
#include "runtime/loader.h"

namespace nybble::calibration {
namespace {

// Below this, plain rounding ruins a language model.
constexpr int kFewestPlainBits = 4;

// A folder may be huge, and only a few of its files are read.
std::string folder_listing(const std::filesystem::path& folder) {
  std::vector<std::string> lines;
  std::error_code left_to_reading;
  for (std::filesystem::recursive_directory_iterator entry(folder, left_to_reading), end; entry != end;
       entry.increment(left_to_reading)) {
    if (const std::optional<FileStamp> stamp = FileStamp::of(entry->path()))
      lines.push_back(fmt::format("{:?} {} {}", entry->path().string(), stamp->size, stamp->changed_ns));
  }
  std::ranges::sort(lines);
  return fmt::format("{}", fmt::join(lines, "\n"));
}

void check_goal(const Job& job) {
  if (job.size < 0) fail("weights cannot take {} bytes. Set --size to a positive number.", job.size);
  if ((job.size == 0) == (job.options.bits == 0)) fail("calibration needs one goal. Give either --size or --bits.");
  if (job.size != 0 && job.options.uniform)
    fail("--size chooses each layer's bits, so they cannot be uniform. Leave out --uniform, or give --bits.");
}

}  // namespace

bool calls_for_calibration(const Options& options, const ImportedModel* model) {
  if (!options.calibrate.empty()) return options.calibrate != kNoData;
  if (options.bits == 0 || options.bits >= kFewestPlainBits || options.uniform) return false;
  if (model == nullptr) return true;
  if (!model->decoder || model->decoder->encoder) return false;
  return std::ranges::any_of(take_inventory(model->graph, options).matrices, [](const Inventory::Matrix& matrix) {
    return matrix.quantization && matrix.quantization->bits < kFewestPlainBits;
  });
}

std::string job_key(const Job& job, const Digest& content, runtime::SourceDigester& digester) {
  std::string key = fmt::format("{} {} {} {}", content.text(), job.size, runtime::quantization_flags(job.options),
                                name_of(choose_isa(job.options.isa)));
  for (const auto& [path, file] : look_for_companion_files(job.source)) {
    if (file) key += fmt::format(" {:?} {}", path, digester.hash(*file).text());
  }
  if (const std::optional<Blob> images = job.source.open_config(kSavedOptionsFile))
    key += digest_of(images->bytes).text();
  key += digester.key_of(open_adapter(job.options.lora));
  const std::string& data = job.options.calibrate;
  std::error_code left_to_reading;
  if (!has_data(job.options)) return digest_of(key + data).text();
  if (std::filesystem::is_directory(data, left_to_reading)) return digest_of(key + folder_listing(data)).text();
  if (data == kStandardInput || !std::filesystem::is_regular_file(data, left_to_reading)) return "";
  return digest_of(key + digester.hash(map_file(data)).text()).text();
}

QuantizeResult save_quantized(const Job& job, bool must_calibrate, const std::filesystem::path& output,
                              const QuantizeProgress& progress) {
  const Options& options = job.options;
  check_quantization_options(options);
  must_calibrate = must_calibrate || job.size != 0;
  const bool may_calibrate = must_calibrate || calls_for_calibration(options, nullptr);
  if (may_calibrate) check_goal(job);
  if (output.empty()) fail("the output's name is empty. Name a file, such as model.nyb.");
  const OutputGuard guard(is_model_file(job.source, output) ? "" : output);
  check_against_output(job.source);

  const runtime::Cache cache(options);
  std::optional<runtime::SourceDigester> digester;
  if (may_calibrate && cache.is_writable())
    digester.emplace(job.source, cache, runtime::resolve_threads(options.threads));
  const ImportedModel model =
      runtime::import_for_saving(digester ? digester->watched_source() : job.source, options, job.import_settings());

  QuantizeResult checked;
  const auto check = [&](const Blob& file) {
    in_context(job.source.name, [&] { check_saved(model, file, options, checked); });
  };
  const runtime::Saving saving = {.output = output, .progress = progress, .check = check};
  QuantizeResult result;
  if (must_calibrate || calls_for_calibration(options, &model)) {
    // So that an output which cannot be written is known before the work, and not after it.
    static_cast<void>(AtomicFile(output));
    const std::string key = digester ? job_key(job, digester->remember(), *digester) : "";
    Journal journal(cache, key.empty() ? key : key + options.isa);
    result = calibrate_and_save(job, model, saving, journal);
    journal.clear();
  } else {
    result = runtime::save_imported(job.source, model, options, saving);
  }
  result.notices.insert(result.notices.end(), checked.notices.begin(), checked.notices.end());
  result.kl_divergence = checked.kl_divergence;
  result.output_error = checked.output_error;
  return result;
}

}  // namespace nybble::calibration
