#include "runtime/importance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compile/compile.h"
#include "compile/recipe.h"
#include "cpu/backend.h"
#include "runtime/backends.h"
#include "runtime/layer_walk.h"

namespace nybble::runtime {
namespace {

// More tokens, or real ones, gain nothing.
constexpr int64_t kMadeUpTokens = 128;
// Every channel counts this share of a usual one more, since these tokens may have missed it.
constexpr double kImportanceDamping = 0.05;
// A tied table's rows are also looked up, where all the channels matter.
constexpr double kTableDamping = 0.05;
// An expert's channels count as if it had also seen this many of the layer's mean input.
constexpr double kExpertPrior = 8;

using Importance = std::shared_ptr<const std::vector<float>>;
using Importances = std::map<MatrixKey, Importance>;
using Squares = std::vector<double>;

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

void add_squares(std::span<const float> row, Squares& squares) {
  for (size_t i = 0; i < row.size(); ++i) squares[i] += static_cast<double>(row[i]) * row[i];
}

// Null if the inputs were all zero, or not finite.
Importance importance_of(const Squares& squares, bool is_table) {
  constexpr double kLeastImportance = 1e-12;
  const double mean = mean_of(squares);
  if (!(mean > 0) || !std::isfinite(mean)) return nullptr;
  const double largest = std::ranges::max(squares);
  const double damping = kImportanceDamping * usual_square(squares) + (is_table ? kTableDamping * mean : 0);
  std::vector<float> importance(squares.size());
  std::ranges::transform(squares, importance.begin(), [&](double square) {
    return static_cast<float>(std::max((square + damping) / (largest + damping), kLeastImportance));
  });
  return std::make_shared<const std::vector<float>>(std::move(importance));
}

void weigh_layer(const Node& layer, const Weights& weights, const State& state, bool is_table, Importances& found) {
  const std::span<const float> x = state.values.at(layer.inputs[Conv::kX]).values<float>();
  const size_t depth = weights.format.shape.depth();
  const size_t inputs = x.size() / depth;
  Squares squares(depth);
  for (size_t input = 0; input < inputs; ++input) add_squares(x.subspan(input * depth, depth), squares);
  if (weights.stack.empty()) {
    found.try_emplace(matrix_key(weights), importance_of(squares, is_table));
    return;
  }
  for (double& square : squares) square *= kExpertPrior / static_cast<double>(inputs);
  std::vector<Squares> of_experts(weights.stack.size(), squares);
  const std::span<const int32_t> choices = state.values.at(layer.inputs[Experts::kChoices]).values<int32_t>();
  for (size_t choice = 0; choice < choices.size(); ++choice)
    add_squares(x.subspan(choice * inputs / choices.size() * depth, depth), of_experts.at(choices[choice]));
  for (size_t expert = 0; expert < of_experts.size(); ++expert)
    found.try_emplace(matrix_key(weights.stack[expert]), importance_of(of_experts[expert], false));
}

Importances measure_importances(Graph graph, const DecoderInfo& info, int threads) {
  graph.companions.clear();
  rewrite(graph, /*optimize=*/true, cpu::kAbilities);
  const auto last = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(),
                                 [&](const Node& node) { return graph.weights_of(node) != nullptr; });
  Importances found;
  std::set<MatrixKey> tables;
  State start = State::entering(graph, decoder_inputs(info, made_up_tokens(info, kMadeUpTokens)));
  walk_layers(graph, std::move(start), threads, [&](const Node& layer, const State& state) {
    const Weights& weights = *graph.weights_of(layer);
    if (std::holds_alternative<Lookup>(layer.op)) {
      tables.insert(matrix_key(weights));
    } else if (weights.format.shape.taps == 1 && group_count(layer.op) == 1 && state.values.contains(layer.inputs[0]) &&
               (weights.stack.empty() || state.values.contains(layer.inputs[Experts::kChoices]))) {
      weigh_layer(layer, weights, state, tables.contains(matrix_key(weights)), found);
    }
    return &layer != &*last;
  });
  return found;
}

void attach(Weights& weights, const Importances& importances) {
  for (Weights& matrix : weights.stack) attach(matrix, importances);
  if (const auto found = importances.find(matrix_key(weights)); found != importances.end())
    weights.importance = found->second;
}

void attach(Graph& graph, const Importances& importances) {
  for (Value& value : graph.values) {
    if (!value.weights) continue;
    Weights weights = *value.weights;
    attach(weights, importances);
    value.weights = std::make_shared<const Weights>(std::move(weights));
  }
  for (NamedGraph& companion : graph.companions) attach(companion.graph, importances);
}

}  // namespace

double usual_square(std::vector<double> squares) {
  std::ranges::sort(squares);
  return mean_of(std::span(squares).first(squares.size() - squares.size() / 10));
}

void weigh_channels(ImportedModel& model, const Options& options) {
  if (!model.decoder || model.decoder->encoder || options.bits == 0 || options.bits == 8) return;
  const auto is_narrowed = [&](const Value& value) {
    if (!value.weights || value.weights->stays_as_stored) return false;
    const std::optional<Quantization> quantization =
        recipe_for(value.weights->matrices().front().format, false, options);
    return quantization && quantization->bits < 8;
  };
  if (std::ranges::none_of(model.graph.values, is_narrowed)) return;
  attach(model.graph, measure_importances(model.graph, *model.decoder, resolve_threads(options.threads)));
}

}  // namespace nybble::runtime
