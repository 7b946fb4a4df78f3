#include <algorithm>
#include <functional>

#include "base/cpu_features.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "commands.h"
#include "terminal.h"
#include "tools/benchmark.h"

namespace nybble::cli {
namespace {

constexpr double kMebibyte = 1 << 20;

double gigaflops(const TimedStep& timed) { return timed.step.flops / timed.median_ms / 1e6; }

void print_profile(const std::vector<TimedStep>& steps) {
  double total_ms = 0;
  for (const TimedStep& timed : steps) total_ms += timed.median_ms;
  std::vector<std::vector<std::string>> rows = {
      {"ms", "share", "GFLOP/s", "kernel", "weights", "operation", "output", "name"}};
  for (const TimedStep& timed : steps) {
    const StepReport& step = timed.step;
    rows.push_back({fmt::format("{:.3f}", timed.median_ms), fmt::format("{:.1f}%", 100 * timed.median_ms / total_ms),
                    step.flops > 0 ? fmt::format("{:.0f}", gigaflops(timed)) : "", step.kernel,
                    step.weights ? step.weights->text() : "", step.op, step.output_shape, step.name});
  }
  fmt::print("\n");
  print_table("rrrlllll", rows);
}

}  // namespace

void bench(const Request& request) {
  const auto [model, load_ms] = load_model(request);
  const std::vector<NamedTensor> inputs = sample_inputs(*model, load_given_inputs(request, *model), request.shapes);
  Timings timings = benchmark(model, inputs, request.runs, request.profile);
  std::ranges::stable_sort(timings.steps, std::greater(), &TimedStep::median_ms);
  const auto peak_bytes = static_cast<int64_t>(peak_resident_bytes());
  const std::string_view backend = model->backends().front()->name();
  const std::string_view isa = name_of(choose_isa(request.options.isa));

  if (request.json) {
    JsonObject result = {{"median_ms", timings.median_ms},
                         {"min_ms", timings.min_ms},
                         {"max_ms", timings.max_ms},
                         {"runs", timings.runs},
                         {"load_ms", load_ms},
                         {"peak_rss_mib", static_cast<double>(peak_bytes) / kMebibyte},
                         {"weight_bytes", model->program().weight_bytes},
                         {"backend", backend},
                         {"isa", isa},
                         {"threads", model->threads()},
                         {"shapes", JsonObject::object()}};
    for (const auto& [name, tensor] : inputs) result["shapes"][name] = tensor.shape();
    if (request.profile) result["profile"] = JsonObject::array();
    for (const TimedStep& timed : timings.steps) {
      JsonObject step = to_json(timed.step);
      step["median_ms"] = timed.median_ms;
      if (timed.step.flops > 0) step["gflops"] = gigaflops(timed);
      result["profile"].push_back(step);
    }
    return print_json(result);
  }

  std::vector<std::vector<std::string>> rows = {
      {"median", fmt::format("{:.3f} ms ({:.3f} to {:.3f}, {} runs)", timings.median_ms, timings.min_ms, timings.max_ms,
                             timings.runs)},
      {"load", fmt::format("{:.0f} ms", load_ms)},
      {"weights", bytes_text(model->program().weight_bytes)},
      {"peak memory", bytes_text(peak_bytes)},
      {"backend", fmt::format("{}, {}, {} thread{}", backend, isa, model->threads(), model->threads() == 1 ? "" : "s")},
  };
  for (const auto& [name, tensor] : inputs)
    rows.push_back({"input", fmt::format("{} {}", name, shape_text(tensor.shape()))});
  print_table("ll", rows);
  if (request.profile) print_profile(timings.steps);
}

}  // namespace nybble::cli
