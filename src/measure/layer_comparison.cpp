#include "measure/layer_comparison.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "runtime/part_runner.h"
#include "runtime/session.h"

namespace nybble {
namespace {

struct Tap {
  std::string name;
  std::string format;
  bool is_rotated = false;  // It makes queries or keys, whose channels GGUF keeps in another order.
  std::vector<Tensor> results;
};

std::set<ValueId> find_queries_and_keys(const Graph& graph) {
  std::set<ValueId> found;
  for (const Node& node : graph.nodes) {
    if (heads_of(node.op) == nullptr) continue;
    for (ValueId value : {node.inputs[Attention::kQueries], node.inputs[Attention::kKeys]}) {
      if (value == kAbsent) continue;
      for (const Node* maker = graph.producer(value);
           maker != nullptr && !takes_weights(maker->op) && !maker->inputs.empty(); maker = graph.producer(value)) {
        value = maker->inputs[0];
      }
      found.insert(value);
    }
  }
  return found;
}

// Each output is a copy, so that a GPU stores the layer's own result in the type that it otherwise would.
std::vector<Tap> add_taps(Graph& graph) {
  const std::set<ValueId> rotated = find_queries_and_keys(graph);
  std::vector<Tap> taps;
  graph.outputs.clear();
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool is_layer = graph.weights_of(node) != nullptr;
    const ValueId result = is_layer ? node.outputs[0] : kAbsent;
    if (is_layer) taps.push_back({.name = node.name, .is_rotated = rotated.contains(result)});
    graph.append(std::move(node));
    if (!is_layer) continue;
    const ValueId copy = graph.add_value({.type = graph.type(result)});
    graph.append({taps.back().name, kNoActivation, {result}, {copy}});
    graph.outputs.push_back({std::to_string(taps.size()), copy});
  }
  graph.remove_dead_nodes();
  return taps;
}

std::vector<Tap> run_tapped(const runtime::Model& plain, std::span<const Sample> samples) {
  std::vector<Tap> taps;
  Options options = plain.options();
  options.memory_limit = 0;
  options.on_notice = nullptr;
  const runtime::Model model(plain.source(), options, {}, [&](Graph& graph) { taps = add_taps(graph); });
  if (taps.empty()) return taps;
  size_t layer = 0;
  for (const Segment& segment : model.program().plan.segments) {
    for (const Step& step : segment.steps) {
      if (step.weights) taps.at(layer++).format = step.weights->text();
    }
  }

  runtime::Runner runner(model.program(), model.platform(), model.threads());
  for (const Sample& sample : samples) {
    std::optional<KvCache> cache;
    const KvCache* const address = model.decoder() ? &cache.emplace(model.make_kv_cache()) : nullptr;
    if (cache) cache->prepare_to_write(0, sample.front().tensor.size());
    runner.use_caches({&address, cache ? 1U : 0U});
    const std::vector<NamedTensor> outputs = in_context(model.source().name, [&] {
      return runner.run(cache ? runtime::decoder_inputs(model.decoder().value(), tokens_of(sample))
                              : renamed_for(model.inputs(), sample));
    });
    for (size_t index = 0; index < taps.size(); ++index) taps[index].results.push_back(outputs[index].tensor);
  }
  return taps;
}

// For each of our taps, the baseline's or null.
std::vector<const Tap*> pair_taps(const std::vector<Tap>& own, const std::vector<Tap>& baseline) {
  std::multimap<std::string, const Tap*> by_name;
  for (const Tap& tap : baseline) by_name.emplace(tap.name, &tap);
  std::vector<const Tap*> partners(own.size());
  for (size_t index = 0; index < own.size(); ++index) {
    const auto found = by_name.lower_bound(own[index].name);
    if (found == by_name.end() || found->first != own[index].name) continue;
    partners[index] = found->second;
    by_name.erase(found);
  }
  if (own.size() != baseline.size() || 2 * by_name.size() <= baseline.size()) return partners;
  for (size_t index = 0; index < own.size(); ++index)
    partners[index] = own[index].is_rotated ? nullptr : &baseline[index];
  return partners;
}

}  // namespace

std::vector<LayerError> compare_layers(const runtime::Model& model, const runtime::Model& baseline,
                                       std::span<const Sample> samples) {
  const std::vector<Tap> wanted = run_tapped(baseline, samples);
  const std::vector<Tap> taps = run_tapped(model, samples);
  const std::vector<const Tap*> partners = pair_taps(taps, wanted);
  std::vector<LayerError> layers;
  for (size_t index = 0; index < taps.size(); ++index) {
    if (partners[index] == nullptr) continue;
    LayerError layer = {taps[index].name, taps[index].format};
    for (size_t run = 0; run < samples.size(); ++run)
      layer.difference.add(taps[index].results[run], partners[index]->results[run]);
    if (layer.difference.elements > 0) layers.push_back(std::move(layer));
  }
  return layers;
}

std::optional<size_t> find_first_jump(std::span<const LayerError> layers) {
  constexpr double kJump = 3;
  constexpr double kShareThatMatters = 0.1;
  constexpr double kRoundingNoise = 1e-4;
  double largest = 0;
  for (size_t index = 0; index < layers.size(); ++index) {
    if (layers[index].difference.overflows > 0) return index;
    largest = std::max(largest, layers[index].difference.error());
  }
  double before = 0;
  for (size_t index = 0; index < layers.size(); ++index) {
    const double error = layers[index].difference.error();
    if (error > kJump * before && error >= kShareThatMatters * largest && error > kRoundingNoise) return index;
    before = std::max(before, error);
  }
  return std::nullopt;
}

}  // namespace nybble
