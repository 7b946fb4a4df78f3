#include "calibrate/part_runner.h"

#include <algorithm>

#include "base/error.h"
#include "compile/corrections.h"
#include "compile/lower.h"
#include "runtime/input_shapes.h"
#include "runtime/tensor_checks.h"

namespace nybble::calibration {
namespace {

int last_symbol_before(const Graph& graph, size_t position) {
  int last = -1;
  for (const Port& input : graph.inputs) last = std::max(last, last_symbol(graph.shape(input.value)));
  for (size_t index = 0; index < position; ++index) last = std::max(last, last_symbol_from(graph, graph.nodes[index]));
  return last;
}

void substitute(Graph& graph, const runtime::FinishedMatrices& finished) {
  for (Node& node : graph.nodes) {
    for (Graph& branch : node.branches) substitute(branch, finished);
    const Weights* old = graph.weights_of(node);
    const auto found = old != nullptr ? finished.find(matrix_key(*old)) : finished.end();
    if (found == finished.end()) continue;
    Weights weights = found->second.read();
    for (int64_t row = 0; row < weights.format.shape.rows; ++row) weights.row_factors[row] *= old->row_factor(row);
    node.inputs[kWeightsInput] = graph.add_weights(std::move(weights), graph.shape(node.inputs[kWeightsInput]));
  }
}

}  // namespace

State State::entering(const Graph& graph, const Sample& sample) {
  Plan ports;
  for (const Port& input : graph.inputs) ports.inputs.push_back({input.name, {.type = graph.type(input.value)}});
  State state = {.symbols = std::vector<int64_t>(last_symbol_before(graph, 0) + 1)};
  runtime::check_names(sample, ports.inputs, "input");
  runtime::SymbolBinder binder(ports, state.symbols);
  for (size_t index = 0; index < ports.inputs.size(); ++index) {
    const Tensor& given = runtime::checked_input(sample, ports.inputs, index);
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
                       const runtime::FinishedMatrices& finished)
    : platform_(settings.backends), run_state_{program_, platform_, settings.threads} {
  Graph part = cut_out(settings.graph, begin, end, outputs);
  number_cached_layers(part);
  apply_corrections(part, [&](const Weights& weights) {
    const auto found = finished.find(matrix_key(weights));
    return found != finished.end() ? &found->second.corrections : nullptr;
  });
  substitute(part, finished);
  program_ =
      lower_part(std::move(part), {{}, settings.backends, settings.threads}, last_symbol_before(settings.graph, begin));
  executor_.emplace(program_.plan, run_state_);
  const auto state_of = [](const Step& step) { return KvLayout::of_step(step, Precision::high, false); };
  if (auto layout = std::make_shared<CacheLayout>(CacheLayout::of_program(program_, state_of));
      !layout->kinds.empty()) {
    cache_address_ = &cache_.emplace(std::move(layout));
    run_state_.caches = {&cache_address_, 1};
  }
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

// The part's layers get a cache of their own.
void PartRunner::number_cached_layers(Graph& part) {
  int64_t count = 0;
  for (Node& node : part.nodes) {
    if (!keeps_state(node.op)) continue;
    *cache_layer_of(node.op) = count++;
    cached_rows_ = part.shape(node.outputs[0]).front();
  }
}

State PartRunner::run(const State& state) {
  run_state_.symbols = state.symbols;
  run_state_.symbols.resize(std::max<size_t>(state.symbols.size(), program_.symbol_count));
  if (cache_) cache_->prepare_to_write(0, DimEvaluator(run_state_.symbols)(cached_rows_));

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
  return result;
}

}  // namespace nybble::calibration
