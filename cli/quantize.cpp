#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/memory.h"
#include "calibrate/calibrate.h"
#include "commands.h"
#include "runtime/save.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

QuantizeResult save_with_bar(const Request& request) {
  const ModelSource source = with_image_settings(open_source(request), request.images);
  const bool calibrates = request.calibration.size != 0 || !request.calibration.data.empty();
  WorkBar bar(calibrates ? "calibrated" : "quantised");
  const auto show = [&bar](int64_t done, int64_t total) {
    bar.show(static_cast<double>(done) / static_cast<double>(total));
  };
  if (!calibrates) return runtime::save_model(source, request.output, request.options, show);
  return calibration::save_calibrated(source, request.output, request.options, request.calibration, request.images,
                                      show);
}

}  // namespace

void quantize_model(const Request& request) {
  // A limit on file sizes then gives an error, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  const QuantizeResult result = save_with_bar(request);
  for (const std::string& notice : result.notices) print_note(notice);
  if (request.json) {
    return print_json({{"output", request.output},
                       {"file_bytes", result.file_bytes},
                       {"weight_bytes", result.weight_bytes},
                       {"files", result.files},
                       {"peak_rss_mib", static_cast<double>(peak_resident_bytes()) / (1 << 20)}});
  }
  fmt::print("Saved {}: {}, with {} of weights\n", printable(request.output), bytes_text(result.file_bytes),
             bytes_text(result.weight_bytes));
}

}  // namespace nybble::cli
