#include "runtime/part_runner.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "compile/corrections.h"
#include "compile/lower.h"
#include "runtime/input_shapes.h"
#include "runtime/tensor_checks.h"

namespace nybble::runtime {
namespace {

int last_symbol_before(const Graph& graph, size_t position) {
  int last = -1;
  for (const Port& input : graph.inputs) last = std::max(last, last_symbol(graph.shape(input.value)));
  for (size_t index = 0; index < position; ++index) last = std::max(last, last_symbol_from(graph, graph.nodes[index]));
  return last;
}

Weights finished_weights(const Weights& old, const FinishedMatrices& finished) {
  if (!old.stack.empty()) {
    std::vector<Weights> matrices;
    matrices.reserve(old.stack.size());
    for (const Weights& matrix : old.stack) matrices.push_back(finished_weights(matrix, finished));
    return Weights::stacked(std::move(matrices));
  }
  Weights weights = finished.at(matrix_key(old)).read();
  for (int64_t row = 0; row < weights.format.shape.rows; ++row) weights.row_factors[row] *= old.row_factor(row);
  return weights;
}

void substitute(Graph& graph, const FinishedMatrices& finished) {
  for (Node& node : graph.nodes) {
    for (Graph& branch : node.branches) substitute(branch, finished);
    const Weights* old = graph.weights_of(node);
    if (old == nullptr || !finished.contains(matrix_key(*old))) continue;
    node.inputs[kWeightsInput] =
        graph.add_weights(finished_weights(*old, finished), graph.shape(node.inputs[kWeightsInput]));
  }
}

bool shares_keys(const Op& op) {
  const auto* const attention = std::get_if<CachedAttention>(&op);
  return attention != nullptr && attention->shared_key_heads != 0;
}

}  // namespace

std::vector<NamedTensor> decoder_inputs(const DecoderInfo& info, const std::vector<int32_t>& tokens, int64_t wanted) {
  using Integers = std::vector<int32_t>;
  const auto length = static_cast<int32_t>(tokens.size());
  wanted = std::min<int64_t>(wanted, length);
  Integers places(length);
  std::iota(places.begin(), places.end(), 0);
  const auto named = [&](const char* name, const Integers& values) {
    return NamedTensor{name, Tensor::from(values, {std::ssize(values)})};
  };
  std::vector<NamedTensor> inputs = {named("tokens", tokens),
                                     named("positions", places),
                                     named("sequences", Integers(length)),
                                     named("lengths", Integers(length, length)),
                                     named("sources", places),
                                     named("wanted", {places.end() - wanted, places.end()}),
                                     {"embeddings", Tensor::zeros(DType::float32, {0, info.input_width()})}};
  Integers on_each_axis;
  Integers ends;
  for (const int32_t place : places) {
    on_each_axis.insert(on_each_axis.end(), 3, place);
    ends.push_back(place + 1);
  }
  if (!info.vision.rope_sections.empty()) inputs.push_back({kPlacesInput, Tensor::from(on_each_axis, {length, 3})});
  if (info.vision.sees_whole_images) inputs.push_back(named(kEndsInput, ends));
  if (info.has_prediction_head) inputs.push_back(named(kScoredInput, {places.begin(), places.begin() + wanted}));
  return inputs;
}

std::vector<int64_t> find_last_readers(const Graph& graph) {
  std::vector<int64_t> last(graph.values.size(), -1);
  const auto note = [&](ValueId value, int64_t reader) {
    if (value != kAbsent && !graph.values[value].constant && !graph.values[value].weights) last[value] = reader;
  };
  for (int64_t index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId input : graph.nodes[index].inputs) note(input, index);
  }
  for (const Port& output : graph.outputs) note(output.value, std::ssize(graph.nodes));
  return last;
}

State State::entering(const Graph& graph, std::span<const NamedTensor> sample) {
  Plan ports;
  for (const Port& input : graph.inputs) ports.inputs.push_back({input.name, {.type = graph.type(input.value)}});
  State state = {.symbols = std::vector<int64_t>(last_symbol_before(graph, 0) + 1)};
  check_names(sample, ports.inputs, "input");
  SymbolBinder binder(ports, state.symbols);
  for (size_t index = 0; index < ports.inputs.size(); ++index) {
    const Tensor& given = checked_input(sample, ports.inputs, index);
    binder.bind(ports.inputs[index], given.shape());
    state.values[graph.inputs[index].value] = given;
  }
  return state;
}

int64_t State::bytes() const {
  int64_t total = 0;
  for (const auto& [value, tensor] : values) total += static_cast<int64_t>(tensor.byte_size());
  return total;
}

PartRunner::PartRunner(const PartSettings& settings, size_t begin, size_t end, const std::vector<ValueId>& outputs,
                       const FinishedMatrices& finished)
    : platform_(settings.backends), run_state_{program_, platform_, settings.threads} {
  Graph part = cut_out(settings.graph, begin, end, outputs);
  for (const Node& later : std::span(settings.graph.nodes).subspan(end)) {
    if (shares_keys(later.op)) shared_later_.insert(*cache_layer_of(later.op));
  }
  for (const Node& node : part.nodes) {
    if (keeps_state(node.op)) cached_rows_ = part.shape(node.outputs[0]).front();
  }
  apply_corrections(part, [&](const Weights& weights) {
    const auto found = finished.find(matrix_key(weights));
    return found != finished.end() ? &found->second.corrections : nullptr;
  });
  substitute(part, finished);
  program_ =
      lower_part(std::move(part), {{}, settings.backends, settings.threads}, last_symbol_before(settings.graph, begin));
  executor_.emplace(program_.plan, run_state_);
  lay_out_cache();
}

Graph PartRunner::cut_out(const Graph& graph, size_t begin, size_t end, const std::vector<ValueId>& outputs) {
  Graph part = {.requirements = graph.requirements};
  const auto comes_in = [&](ValueId id) {
    const Value& value = graph.values[id];
    return !value.constant && !value.weights && value.producer < static_cast<int64_t>(begin);
  };
  std::map<ValueId, ValueId> copies = {{kAbsent, kAbsent}};
  const auto copy_of = [&](ValueId id) {
    if (const auto found = copies.find(id); found != copies.end()) return found->second;
    const ValueId copy = copies[id] = part.add_value(graph.values[id]);
    part.values[copy].producer = -1;
    if (comes_in(id)) {
      inputs_.push_back(id);
      part.inputs.push_back({"", copy});
    }
    return copy;
  };
  for (size_t index = begin; index < end; ++index) {
    Node node = graph.nodes[index];
    std::ranges::transform(node.inputs, node.inputs.begin(), copy_of);
    std::ranges::transform(node.outputs, node.outputs.begin(), copy_of);
    part.append(std::move(node));
  }
  for (const ValueId output : outputs) {
    (comes_in(output) ? passed_on_ : computed_).push_back(output);
    if (!comes_in(output)) part.outputs.push_back({"", copy_of(output)});
  }
  part.remove_dead_nodes();
  return part;
}

void PartRunner::lay_out_cache() {
  for_each_step(program_, [&](const Plan&, const Step& step) {
    if (!keeps_state(step.op)) return;
    const int64_t layer = *cache_layer_of(step.op);
    if (!kinds_.emplace(layer, layout_->kinds.size()).second) return;
    layout_->layers.resize(std::max<size_t>(layout_->layers.size(), layer + 1));
    layout_->layers[layer].kind = layout_->kinds.size();
    // Pages that an earlier part wrote are left as they are, like an encoder's.
    layout_->kinds.emplace_back(KvLayout::of_step(step, Precision::high, false)).is_of_companion = shares_keys(step.op);
  });
}

KvCache PartRunner::cache_for(const State& state) const {
  KvCache cache(layout_);
  if (kinds_.empty()) return cache;
  std::vector<PageSet> pages;
  for (const auto& [layer, kind] : kinds_) {
    if (!layout_->kinds[kind].is_of_companion) continue;
    const std::vector<std::shared_ptr<void>>& given = state.shared_keys.at(layer);
    pages.resize(std::max(pages.size(), given.size()), PageSet(kinds_.size()));
    for (size_t page = 0; page < given.size(); ++page) pages[page][kind] = given[page];
  }
  for (PageSet& set : pages) cache.add_pages(std::move(set));
  cache.prepare_to_write(0, DimEvaluator(run_state_.symbols)(cached_rows_));
  return cache;
}

State PartRunner::run(const State& state) {
  run_state_.symbols = state.symbols;
  run_state_.symbols.resize(std::max<size_t>(state.symbols.size(), program_.symbol_count));
  const KvCache cache = cache_for(state);
  const KvCache* const caches[] = {&cache};
  run_state_.caches = caches;

  std::vector<const std::byte*> addresses;
  addresses.reserve(inputs_.size());
  for (const ValueId input : inputs_) addresses.push_back(state.values.at(input).data());
  State result;
  executor_.value().run(addresses, [&](size_t index, const Shape& shape) {
    return (result.values[computed_[index]] = Tensor::zeros(program_.plan.outputs[index].use.type.dtype, shape))
        .mutable_data();
  });
  for (const ValueId value : passed_on_) result.values[value] = state.values.at(value);
  result.symbols = run_state_.symbols;
  for (const int64_t layer : shared_later_) {
    if (state.shared_keys.contains(layer)) {
      result.shared_keys[layer] = state.shared_keys.at(layer);
    } else if (kinds_.contains(layer)) {
      for (const PageSet& set : cache.pages()) result.shared_keys[layer].push_back(set[kinds_.at(layer)]);
    }
  }
  run_state_.caches = {};
  return result;
}

}  // namespace nybble::runtime
