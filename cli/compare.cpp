#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "calibrate/generated_text.h"
#include "commands.h"
#include "measure/benchmark.h"
#include "measure/comparison.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

using ModelPointer = std::shared_ptr<const runtime::Model>;

constexpr int64_t kComparedTokens = 4096;
constexpr int64_t kWrittenTokens = 1024;
constexpr int64_t kComparedWindow = 512;
constexpr int64_t kComparedItems = 256;

ModelPointer load_baseline(const Request& request, const runtime::Model& model) {
  Request other = request;
  if (!request.baseline.empty()) other.model = request.baseline;
  other.options = request.baseline_options;
  Options& options = other.options;
  const Options& shared = request.options;
  if (options.threads == 0) options.threads = shared.threads;
  if (options.context == 0) options.context = shared.context;
  if (!options.cache) options.cache = shared.cache;
  if (options.cache_dir.empty()) options.cache_dir = shared.cache_dir;
  return request.baseline.empty() ? compile_model(other, model.source()) : load_model(other).model;
}

std::vector<Sample> samples_for(const Request& request, const ModelPointer& model, const ModelPointer& baseline) {
  const SampleTarget target = {model->source(), model->inputs(),
                               model->continues_texts() ? model->decoder() : std::nullopt, request.images};
  SampleLimits limits = {request.generation.max_tokens.value_or(kComparedTokens), kComparedWindow, kComparedItems,
                         false};
  if (model->continues_texts() && baseline->continues_texts()) {
    limits.window = std::min(
        {request.options.context != 0 ? model->context() : kComparedWindow, model->context(), baseline->context()});
  }
  if (request.prompt)
    return in_context("--prompt", [&] { return samples_from_text(*request.prompt, target, limits).samples; });
  if (!request.file.empty()) return read_samples(request.file, target, limits).samples;

  std::error_code absent;
  const bool is_one_path = request.inputs.size() == 1 && std::filesystem::exists(request.inputs.front(), absent);
  if (is_one_path) return read_samples(request.inputs.front(), target, limits).samples;
  if (!request.inputs.empty()) {
    const std::string named = fmt::format("{}=", kTokenInput);
    if (model->continues_texts() && request.inputs.size() == 1 && request.inputs.front().starts_with(named))
      return read_samples(request.inputs.front().substr(named.size()), target, limits).samples;
    // For a language model, this says what is wrong with them.
    return {load_given_inputs(request, *model)};
  }
  if (model->continues_texts() && baseline->continues_texts()) {
    print_note("the text is one that the baseline wrote. Give your own with -f.");
    return generate_samples(baseline, request.generation.max_tokens.value_or(kWrittenTokens), [](double) {});
  }
  print_note("the inputs are made up, so real errors may differ. Give real ones with -i, or a text with -f.");
  return {sample_inputs(*model, {}, {})};
}

// JSON has neither NaN nor infinity, so those are null.
JsonObject difference_json(const std::string& name, const Difference& difference) {
  return {{"name", name},
          {"error", difference.error()},
          {"cosine", difference.cosine()},
          {"overflows", difference.overflows},
          {"baseline_overflows", difference.baseline_overflows}};
}

JsonObject comparison_json(const Comparison& comparison) {
  JsonObject json = {{"layers", JsonObject::array()}, {"first_jump", nullptr}};
  for (const LayerError& layer : comparison.layers) {
    json["layers"].push_back(difference_json(layer.name, layer.difference));
    json["layers"].back()["format"] = layer.format;
  }
  if (comparison.first_jump) json["first_jump"] = comparison.layers[*comparison.first_jump].name;
  for (const auto& [name, difference, missing_from] : comparison.outputs) {
    JsonObject output = difference_json(name, difference);
    output["top1_agreement"] = difference.agreement();
    output["mismatched_shapes"] = difference.mismatched_runs;
    output["missing_from"] = missing_from.empty() ? JsonObject() : JsonObject(missing_from);
    json["outputs"].push_back(std::move(output));
  }
  json["top1_agreement"] = json["outputs"][0]["top1_agreement"];
  if (const std::optional<Divergence>& language = comparison.language) {
    json.update({{"tokens", language->positions},
                 {"kl_divergence", language->mean_kl()},
                 {"perplexity", language->perplexity()},
                 {"baseline_perplexity", language->baseline_perplexity()}});
  }
  return json;
}

std::string figure_text(fmt::format_string<double&> format, double figure) {
  return std::isnan(figure) ? "-" : fmt::format(format, figure);
}

std::string error_text(const Difference& difference) {
  return difference.overflows > 0 ? "overflow" : figure_text("{:.3g}%", 100 * difference.error());
}

// Why figures are missing, or cover only some runs.
std::string caveat(const Difference& difference) {
  if (difference.baseline_overflows > 0) return "the baseline is not finite";
  if (difference.mismatched_runs == 0) return difference.elements == 0 ? "empty" : "";
  return difference.elements == 0 ? "the shapes differ"
                                  : fmt::format("without {} runs whose shapes differ", difference.mismatched_runs);
}

void print_layers(const Comparison& comparison) {
  constexpr double kWidestBar = 40;
  double largest = 0;
  for (const LayerError& layer : comparison.layers) {
    if (std::isfinite(layer.difference.error())) largest = std::max(largest, layer.difference.error());
  }
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, format, difference] : comparison.layers) {
    const double share = difference.error() > 0 ? std::fmin(difference.error() / largest, 1.0) : 0;
    std::string bar(std::lround(kWidestBar * share), difference.overflows > 0 ? '!' : '#');
    if (rows.size() == comparison.first_jump) bar += " <";
    rows.push_back({name, format, error_text(difference), bar.empty() ? caveat(difference) : bar});
  }
  fmt::print("Error after each layer\n");
  print_table("llrl", rows);
  const auto has_figure = [](const LayerError& layer) { return !std::isnan(layer.difference.error()); };
  if (!comparison.first_jump)
    return fmt::print("No layer {}stands out.\n\n",
                      std::ranges::all_of(comparison.layers, has_figure) ? "" : "that has a figure ");
  const LayerError& jump = comparison.layers[*comparison.first_jump];
  fmt::print("It first {} at {}.\n\n", jump.difference.overflows > 0 ? "overflows" : "jumps", printable(jump.name));
}

void print_outputs(const Comparison& comparison) {
  std::vector<std::vector<std::string>> rows = {{"", "error", "cosine", "top-1 agreement", ""}};
  for (const auto& [name, difference, missing_from] : comparison.outputs) {
    const std::string agreement =
        difference.rows == 0 ? "" : fmt::format("{:.1f}% of {}", 100 * difference.agreement(), difference.rows);
    rows.push_back({name, error_text(difference), figure_text("{:.5f}", difference.cosine()), agreement,
                    missing_from.empty() ? caveat(difference) : fmt::format("the {} lacks it", missing_from)});
  }
  fmt::print("Outputs\n");
  print_table("lrrrl", rows);
  if (const std::optional<Divergence>& language = comparison.language) {
    fmt::print("\nOver {} tokens\n", language->positions);
    print_table("ll", {{"KL divergence", figure_text("{:.4g}", language->mean_kl())},
                       {"perplexity",
                        fmt::format("{}, against the baseline's {}", figure_text("{:.4g}", language->perplexity()),
                                    figure_text("{:.4g}", language->baseline_perplexity()))}});
  }
}

}  // namespace

void compare(const Request& request) {
  const ModelPointer model = load_model(request).model;
  const ModelPointer baseline = load_baseline(request, *model);
  if (request.baseline.empty() && request.baseline_options.bits == 0 && is_quantized(baseline->program()))
    print_note("the file's weights are quantised, and so are the baseline's. Name the original with --against.");
  const std::vector<Sample> samples = samples_for(request, model, baseline);
  const Comparison comparison = [&] {
    WorkBar bar("compared");
    return compare_models(model, baseline, samples, [&](double share) { bar.show(share); });
  }();
  if (comparison.layers.empty()) print_note("no layers could be paired, so only the outputs are compared.");

  if (request.json) {
    JsonObject json = comparison_json(comparison);
    json.update(
        {{"weight_bytes", model->program().weight_bytes}, {"baseline_weight_bytes", baseline->program().weight_bytes}});
    return print_json(json);
  }
  if (!comparison.layers.empty()) print_layers(comparison);
  print_outputs(comparison);
  fmt::print("\nWeights: {}, against the baseline's {}\n", bytes_text(model->program().weight_bytes),
             bytes_text(baseline->program().weight_bytes));
}

}  // namespace nybble::cli
