#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/memory.h"
#include "commands.h"
#include "runtime/save.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

// Shows on a terminal how far the writing is, and takes that away again.
class QuantizingBar {
 public:
  QuantizingBar() = default;
  QuantizingBar(const QuantizingBar&) = delete;
  QuantizingBar& operator=(const QuantizingBar&) = delete;
  ~QuantizingBar() {
    if (percent_ >= 0) std::fputs("\r\033[K", stderr);
  }

  void show(int64_t done, int64_t total) {
    constexpr int64_t kWidth = 30;
    if (!is_terminal_ || 100 * done / total == percent_) return;
    percent_ = 100 * done / total;
    fmt::print(stderr, "\r\033[K[{:<{}}] {}% quantised", std::string(kWidth * done / total, '#'), kWidth, percent_);
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  int64_t percent_ = -1;
};

QuantizeResult save_with_bar(const Request& request) {
  const ModelSource source = open_source(request);
  QuantizingBar bar;
  return runtime::save_model(source, request.output, request.options,
                             [&bar](int64_t done, int64_t total) { bar.show(done, total); });
}

}  // namespace

void quantize_model(const Request& request) {
  // A limit on file sizes then gives an error, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  const QuantizeResult result = save_with_bar(request);
  for (const std::string& notice : result.notices) fmt::print(stderr, "nybble: note: {}\n", notice);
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
