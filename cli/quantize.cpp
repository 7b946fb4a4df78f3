#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/memory.h"
#include "calibrate/saving.h"
#include "commands.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

QuantizeResult save_with_bar(const Request& request) {
  const ModelSource source = with_image_settings(open_source(request), request.images);
  const bool calibrates = request.calibration.size != 0 || calibration::has_data(request.options);
  WorkBar bar(calibrates ? "calibrated" : "quantised");
  const auto show = [&bar](int64_t done, int64_t total) {
    bar.show(static_cast<double>(done) / static_cast<double>(total));
  };
  return calibration::save_quantized({source, request.options, request.calibration.size, request.images},
                                     /*must_calibrate=*/false, request.output, show);
}

}  // namespace

void quantize_model(const Request& request) {
  // A limit on file sizes then gives an error, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  const QuantizeResult result = save_with_bar(request);
  for (const std::string& notice : result.notices) print_note(notice);
  const auto or_null = [](std::optional<double> figure) { return figure ? JsonObject(*figure) : JsonObject(); };
  if (request.json) {
    return print_json({{"output", request.output},
                       {"file_bytes", result.file_bytes},
                       {"weight_bytes", result.weight_bytes},
                       {"files", result.files},
                       {"kl_divergence", or_null(result.kl_divergence)},
                       {"output_error", or_null(result.output_error)},
                       {"peak_rss_mib", static_cast<double>(peak_resident_bytes()) / (1 << 20)}});
  }
  fmt::print("Saved {}: {}, with {} of weights\n", printable(request.output), bytes_text(result.file_bytes),
             bytes_text(result.weight_bytes));
  if (result.kl_divergence)
    fmt::print("KL divergence from the source, on made-up tokens: {:.2g}\n", *result.kl_divergence);
  if (result.output_error) fmt::print("Error of its outputs, on made-up inputs: {:.1f}%\n", 100 * *result.output_error);
}

}  // namespace nybble::cli
