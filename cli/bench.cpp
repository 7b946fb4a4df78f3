#include <algorithm>
#include <functional>

#include "base/cpu_features.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "commands.h"
#include "gpu/backend.h"
#include "measure/language_benchmark.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

constexpr double kMebibyte = 1 << 20;

using Rows = std::vector<std::vector<std::string>>;

double gigaflops(const TimedStep& timed) { return timed.step.flops / timed.median_ms / 1e6; }

std::vector<TimedStep> slowest_first(std::vector<TimedStep> steps) {
  std::ranges::stable_sort(steps, std::greater(), &TimedStep::median_ms);
  return steps;
}

// Adds up the steps that differ only in the first number of their names, which becomes a *.
std::vector<TimedStep> summed_over_layers(std::vector<TimedStep> steps) {
  constexpr std::string_view kDigits = "0123456789";
  std::vector<TimedStep> sums;
  for (TimedStep& timed : steps) {
    StepReport& step = timed.step;
    if (const size_t first = step.name.find_first_of(kDigits); first != std::string::npos)
      step.name.replace(first, step.name.find_first_not_of(kDigits, first) - first, "*");
    const auto sum = std::ranges::find_if(sums, [&](const TimedStep& other) {
      return other.step.name == step.name && other.step.op == step.op && other.step.kernel == step.kernel &&
             other.step.output_shape == step.output_shape && other.step.bits() == step.bits();
    });
    if (sum == sums.end()) {
      sums.push_back(timed);
    } else {
      sum->median_ms += timed.median_ms;
      sum->step.flops += step.flops;
    }
  }
  return sums;
}

void print_profile(const std::vector<TimedStep>& steps) {
  double total_ms = 0;
  for (const TimedStep& timed : steps) total_ms += timed.median_ms;
  Rows rows = {{"ms", "share", "GFLOP/s", "kernel", "weights", "operation", "output", "name"}};
  for (const TimedStep& timed : slowest_first(steps)) {
    const StepReport& step = timed.step;
    rows.push_back({fmt::format("{:.3f}", timed.median_ms), fmt::format("{:.1f}%", 100 * timed.median_ms / total_ms),
                    step.flops > 0 ? fmt::format("{:.0f}", gigaflops(timed)) : "", step.kernel,
                    step.weights ? step.weights->text() : "", step.op, step.output_shape, step.name});
  }
  fmt::print("\n");
  print_table("rrrlllll", rows);
}

void add_profile(JsonObject& result, const std::vector<TimedStep>& steps, std::string_view phase = "") {
  JsonObject& profile = result["profile"];
  if (profile.is_null()) profile = JsonObject::array();
  for (const TimedStep& timed : slowest_first(steps)) {
    JsonObject step = to_json(timed.step);
    if (!phase.empty()) step["phase"] = phase;
    step["median_ms"] = timed.median_ms;
    if (timed.step.flops > 0) step["gflops"] = gigaflops(timed);
    profile.push_back(step);
  }
}

// What is reported of every model, in both forms.
struct Summary {
  JsonObject json;
  Rows rows;
};

Summary summarize(const LoadedModel& loaded, const Timings& timings) {
  const runtime::Model& model = *loaded.model;
  const auto peak_bytes = static_cast<int64_t>(peak_resident_bytes());
  const std::string_view backend = model.backends().front()->name();
  const std::string_view isa = name_of(choose_isa(model.options().isa));
  const bool is_hit = model.cache_outcome().is_hit;
  const std::string_view runs_on = model.gpu() != nullptr ? std::string_view(model.gpu()->target().device.name) : isa;
  Summary summary = {{{"median_ms", timings.median_ms},
                      {"min_ms", timings.min_ms},
                      {"max_ms", timings.max_ms},
                      {"runs", timings.runs},
                      {"load_ms", loaded.load_ms},
                      {"cache_hit", is_hit},
                      {"peak_rss_mib", static_cast<double>(peak_bytes) / kMebibyte},
                      {"weight_bytes", model.program().weight_bytes},
                      {"tuning", to_json(model.platform().tuning())},
                      {"backend", backend},
                      {"isa", isa},
                      {"threads", model.threads()}},
                     {{"median", fmt::format("{:.3f} ms ({:.3f} to {:.3f}, {} runs)", timings.median_ms, timings.min_ms,
                                             timings.max_ms, timings.runs)},
                      {"load", fmt::format("{:.0f} ms{}", loaded.load_ms, is_hit ? " (from the cache)" : "")},
                      {"weights", bytes_text(model.program().weight_bytes)},
                      {"peak memory", bytes_text(peak_bytes)},
                      {"backend", fmt::format("{}, {}, {} thread{}", backend, runs_on, model.threads(),
                                              model.threads() == 1 ? "" : "s")}}};
  if (model.gpu() != nullptr) summary.json["device"] = to_json(*model.gpu());
  return summary;
}

void bench_runs(const Request& request, const LoadedModel& loaded) {
  if (request.inputs.empty()) loaded.model->admit(request.shapes);  // Before it makes up inputs that are too large.
  const std::vector<NamedTensor> inputs =
      sample_inputs(*loaded.model, load_given_inputs(request, *loaded.model), request.shapes);
  const Timings timings = benchmark(loaded.model, inputs, request.runs, request.profile);
  auto [json, rows] = summarize(loaded, timings);
  json["shapes"] = JsonObject::object();
  for (const auto& [name, tensor] : inputs) {
    json["shapes"][name] = tensor.shape();
    rows.push_back({"input", fmt::format("{} {}", name, shape_text(tensor.shape()))});
  }
  if (request.profile) add_profile(json, timings.steps);
  if (request.json) return print_json(json);
  print_table("ll", rows);
  if (request.profile) print_profile(timings.steps);
}

void bench_tokens(const Request& request, const LoadedModel& loaded) {
  const int64_t depth = request.workload.depth;
  const LanguageTimings timings =
      benchmark_language_model(loaded.model, request.workload, request.runs, request.profile);
  const std::pair<std::string, const PhaseTimings&> phases[] = {{"prefill", timings.prefill},
                                                                {"decode", timings.decode}};
  auto [json, rows] = summarize(loaded, timings.both);
  json["prompt_tokens"] = timings.prefill.tokens;
  json["new_tokens"] = timings.decode.tokens;
  json["depth"] = depth;
  json["sequences"] = timings.decode.sequences;
  json["kv_bytes"] = timings.decode.sequences *
                     loaded.model->kv_bytes(depth + std::max(timings.prefill.tokens, timings.decode.tokens));
  Rows speeds;
  for (const auto& [name, phase] : phases) {
    json[name + "_tokens_per_s"] = phase.tokens == 0 ? JsonObject() : JsonObject(phase.tokens_per_second());
    if (request.profile) add_profile(json, phase.steps, name);
    if (phase.tokens == 0) continue;
    speeds.push_back(
        {name, fmt::format("{:.1f} tokens/s ({} tokens{}{})", phase.tokens_per_second(), phase.tokens,
                           phase.sequences == 1 ? "" : fmt::format(" in each of {} sequences", phase.sequences),
                           depth == 0 ? "" : fmt::format(" after {}", depth))});
  }
  if (request.json) return print_json(json);
  rows.insert(rows.begin(), speeds.begin(), speeds.end());
  print_table("ll", rows);
  for (const auto& [name, phase] : phases) {
    if (phase.steps.empty()) continue;
    fmt::print("\nSteps of the {}, summed over layers and tokens", name);
    print_profile(summed_over_layers(phase.steps));
  }
}

}  // namespace

void bench(const Request& request) {
  const LoadedModel loaded = load_model(request);
  const bool has_inputs = !request.inputs.empty() || !request.shapes.empty();
  const bool times_tokens = request.workload.is_given() || (loaded.model->continues_texts() && !has_inputs);
  (times_tokens ? bench_tokens : bench_runs)(request, loaded);
}

}  // namespace nybble::cli
