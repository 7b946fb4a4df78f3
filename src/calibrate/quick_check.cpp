#include "calibrate/quick_check.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "measure/benchmark.h"
#include "measure/divergence.h"
#include "runtime/backends.h"
#include "runtime/input_shapes.h"
#include "runtime/layer_walk.h"

namespace nybble::calibration {
namespace {

constexpr int64_t kCheckedTokens = 48;
constexpr int64_t kCheckedPredictions = 16;
// Language models that lose this much write gibberish.
constexpr double kRuinousDivergence = 1.5;
constexpr int64_t kMostCheckedBytes = 64 << 20;
constexpr int64_t kLargestCheckedShare = 8;

// A loop's length may depend on made-up data. A layer that is most of a large model would raise the peak of memory.
bool is_quick_to_walk(const Graph& graph) {
  int64_t total = 0;
  int64_t largest = 0;
  for (const Node& node : graph.nodes) {
    if (!node.branches.empty()) return false;
    for (const ValueId output : node.outputs) {
      if (output != kAbsent && graph.type(output).bytes().typical() > kMostCheckedBytes) return false;
    }
    const Weights* const weights = graph.weights_of(node);
    if (weights == nullptr) continue;
    const int64_t bytes = weights->format.shape.size() * int64_t{sizeof(float)};
    total += bytes;
    const bool is_vocabulary = runtime::is_read_by_rows(graph, node) && total > bytes;
    if (!is_vocabulary && !std::holds_alternative<Lookup>(node.op)) largest = std::max(largest, bytes);
  }
  return largest <= std::max(kMostCheckedBytes / 4, total / kLargestCheckedShare);
}

std::vector<NamedTensor> made_up_sample(const ImportedModel& model) {
  if (model.decoder) {
    return runtime::decoder_inputs(*model.decoder, runtime::made_up_tokens(*model.decoder, kCheckedTokens),
                                   kCheckedPredictions);
  }
  std::vector<NamedTensor> sample;
  for (const Port& port : model.graph.inputs) {
    const Type& type = model.graph.type(port.value);
    Shape shape;
    for (const Dim& size : type.shape) shape.push_back(size.typical());
    sample.push_back({port.name, sample_tensor(runtime::describe({port.name, {.type = type}}), shape)});
  }
  return sample;
}

bool is_finite(const Tensor& tensor) {
  return !is_float(tensor.dtype()) ||
         std::ranges::all_of(to_vector<float>(tensor), [](float value) { return std::isfinite(value); });
}

struct Walked {
  std::vector<Tensor> outputs;
  std::optional<std::string> spoiled_layer;  // The first whose input or result is not finite, if an output is not.
};

Walked walk(const ImportedModel& model, int threads) {
  const Graph& graph = model.graph;
  const Node* latest = nullptr;
  std::optional<std::string> spoiled;
  const auto look_at = [&](const runtime::State& state, ValueId value) {
    const auto found = state.values.find(value);
    if (!spoiled && found != state.values.end() && !is_finite(found->second)) spoiled = latest ? latest->name : "";
  };
  const runtime::State end = runtime::walk_layers(graph, runtime::State::entering(graph, made_up_sample(model)),
                                                  threads, [&](const Node& layer, const runtime::State& state) {
                                                    look_at(state, layer.inputs[0]);
                                                    latest = &layer;
                                                    return true;
                                                  });
  Walked walked;
  for (const Port& output : graph.outputs) {
    look_at(end, output.value);
    const std::optional<Tensor>& constant = graph.values[output.value].constant;
    walked.outputs.push_back(constant ? *constant : end.values.at(output.value));
  }
  if (!std::ranges::all_of(walked.outputs, is_finite)) walked.spoiled_layer = spoiled;
  return walked;
}

double divergence_of(const Tensor& own, const Tensor& baseline) {
  const int64_t vocabulary = own.shape().back();
  Divergence divergence;
  for (int64_t first = 0; first < own.size(); first += vocabulary)
    divergence.add(own.values<float>().subspan(first, vocabulary), baseline.values<float>().subspan(first, vocabulary),
                   -1);
  return divergence.mean_kl();
}

}  // namespace

void check_saved(const ImportedModel& source, const Blob& saved, const Options& options, QuantizeResult& result) {
  if ((source.decoder && source.decoder->encoder) || !is_quick_to_walk(source.graph)) return;
  const int threads = runtime::resolve_threads(options.threads);
  Walked baseline;
  try {
    baseline = walk(source, threads);
  } catch (const Error&) {
    return;  // Made-up inputs need not suit a model.
  }
  if (baseline.spoiled_layer) return;
  const Walked own = walk(runtime::import_for_saving(model_source_from_memory(saved, {}), {}, {}), threads);
  if (own.spoiled_layer) {
    fail("once it is quantised, its results are not finite, from '{}' on. Give more --bits, or --keep that layer.",
         printable(*own.spoiled_layer));
  }
  if (source.decoder) {
    result.kl_divergence = divergence_of(own.outputs.front(), baseline.outputs.front());
    if (result.kl_divergence < kRuinousDivergence) return;
    result.notices.push_back(
        fmt::format("its KL divergence from the source is {:.1f}, at which a model writes gibberish. Give more --bits, "
                    "or calibrate.",
                    *result.kl_divergence));
    return;
  }
  for (size_t index = 0; index < own.outputs.size(); ++index) {
    Difference difference;
    if (is_float(own.outputs[index].dtype())) difference.add(own.outputs[index], baseline.outputs[index]);
    if (const double error = difference.error(); std::isfinite(error))
      result.output_error = std::max(result.output_error.value_or(0), error);
  }
}

}  // namespace nybble::calibration
