#include "runtime/layer_walk.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "runtime/backends.h"

namespace nybble::runtime {
namespace {

constexpr int64_t kLeastVocabulary = 4096;

Tensor looked_up(const Weights& table, const Tensor& indices) {
  const int64_t depth = table.format.shape.depth();
  Shape shape = indices.shape();
  shape.push_back(depth);
  Tensor rows = Tensor::zeros(DType::float32, shape);
  std::span<float> rest = rows.mutable_values<float>();
  for (const int64_t index : to_vector<int64_t>(indices)) {
    if (index < 0 || index >= table.format.shape.rows) fail("a table has no row {}. Give a lower index.", index);
    table.read_row(index, rest.first(depth));
    for (float& value : rest.first(depth)) value *= table.row_factor(index);
    rest = rest.subspan(depth);
  }
  return rows;
}

Tensor multiplied(const Weights& weights, const Tensor& x, int threads) {
  constexpr int64_t kInputsTogether = 16;
  constexpr int64_t kRowsPerTask = 64;
  using Lanes = std::array<float, kInputsTogether>;
  const int64_t rows = weights.format.shape.rows;
  const int64_t depth = weights.format.shape.depth();
  const int64_t inputs = x.size() / depth;
  Shape shape = x.shape();
  shape.back() = rows;
  Tensor y = Tensor::zeros(DType::float32, shape);
  const std::span<float> outputs = y.mutable_values<float>();
  for (int64_t first = 0; first < inputs; first += kInputsTogether) {
    const int64_t count = std::min(kInputsTogether, inputs - first);
    std::vector<Lanes> columns(depth);
    for (int64_t i = 0; i < count * depth; ++i) columns[i % depth][i / depth] = x.values<float>()[first * depth + i];
    const auto multiply_rows = [&](int64_t task) {
      std::vector<float> values(depth);
      for (int64_t row = task * kRowsPerTask; row < std::min(rows, (task + 1) * kRowsPerTask); ++row) {
        weights.read_row(row, values);
        Lanes sums = {};
        for (int64_t k = 0; k < depth; ++k) {
          for (int64_t lane = 0; lane < kInputsTogether; ++lane) sums[lane] += values[k] * columns[k][lane];
        }
        for (int64_t lane = 0; lane < count; ++lane)
          outputs[(first + lane) * rows + row] = sums[lane] * weights.row_factor(row);
      }
    };
    weights.consume(divide_up(rows, kRowsPerTask), kRowsPerTask, [&](int64_t begin, int64_t end) {
      parallel_for(threads, end - begin, [&](int64_t task, int) { multiply_rows(begin + task); });
    });
  }
  return y;
}

Tensor run_by_rows(const Graph& graph, const Node& layer, const State& state, int threads) {
  const auto input = [&](size_t index) {
    const Value& value = graph.values[layer.inputs[index]];
    return value.constant ? *value.constant : state.values.at(layer.inputs[index]);
  };
  const Weights weights = fetch(*graph.weights_of(layer));
  if (std::holds_alternative<Lookup>(layer.op)) return looked_up(weights, input(Lookup::kIndices));
  Tensor y = multiplied(weights, input(Conv::kX), threads);
  const std::span<float> outputs = y.mutable_values<float>();
  for (const size_t addend : {Conv::kBias, Conv::kResidual}) {
    if (layer.input(addend) == kAbsent) continue;
    const std::vector<float> values = to_vector<float>(input(addend));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] += values[i % values.size()];
  }
  if (std::get<Conv>(layer.op).activation != kNoActivation) {
    for (float& value : outputs) value = std::tanh(value);
  }
  return y;
}

}  // namespace

bool is_read_by_rows(const Graph& graph, const Node& layer) {
  const auto* const conv = std::get_if<Conv>(&layer.op);
  if (conv == nullptr) return std::holds_alternative<Lookup>(layer.op);
  const WeightShape& shape = graph.weights_of(layer)->format.shape;
  return shape.rows >= kLeastVocabulary && conv->window.rank() == 0 && conv->groups == 1 &&
         layer.input(Conv::kGate) == kAbsent && layer.input(Conv::kUnit) == kAbsent &&
         graph.type(layer.outputs[0]).dtype == DType::float32 &&
         (conv->activation == kNoActivation || conv->activation.function == Function::tanh) &&
         std::none_of(&layer + 1, graph.nodes.data() + graph.nodes.size(),
                      [&](const Node& later) { return graph.weights_of(later) != nullptr; });
}

State walk_layers(const Graph& graph, State state, int threads, LayerVisitor visit) {
  const BackendChain backends({});
  const std::vector<int64_t> last_reader = find_last_readers(graph);
  size_t done = 0;
  const auto run_until = [&](size_t end) {
    std::vector<ValueId> alive;
    const auto keep_if_alive = [&](ValueId value) {
      if (value != kAbsent && last_reader[value] >= static_cast<int64_t>(end)) alive.push_back(value);
    };
    for (const auto& [value, tensor] : state.values) keep_if_alive(value);
    for (size_t index = done; index < end; ++index) std::ranges::for_each(graph.nodes[index].outputs, keep_if_alive);
    if (done < end) state = PartRunner({graph, backends.backends(), threads}, done, end, alive).run(state);
    done = end;
  };
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const Weights* const weights = graph.weights_of(node);
    if (weights == nullptr) continue;
    run_until(index);
    if (!visit(node, state)) return {};
    if (!is_read_by_rows(graph, node)) continue;
    state.values[node.outputs[0]] = run_by_rows(graph, node, state, threads);
    if (weights->origin) weights->origin->tensor->release_pages();
    ++done;
  }
  run_until(graph.nodes.size());
  return state;
}

std::vector<int32_t> made_up_tokens(const DecoderInfo& info, int64_t count) {
  // Zipf's law, but for the first ones, which are often bytes or special.
  const auto vocabulary = static_cast<double>(info.vocabulary);
  const double first = std::max(vocabulary / 200, 1.0);
  std::mt19937 random(0);  // NOLINT(cert-msc32-c, cert-msc51-cpp): a model must always be quantised alike.
  std::vector<int32_t> tokens(std::min(count, info.context));
  for (int32_t& token : tokens) {
    const double share = std::ldexp(static_cast<double>(random()), -32);
    token = static_cast<int32_t>(std::min(first * std::pow(vocabulary / first, share), vocabulary - 1));
  }
  return tokens;
}

}  // namespace nybble::runtime
