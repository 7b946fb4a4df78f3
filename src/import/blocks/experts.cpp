#include "import/blocks/experts.h"

#include "base/error.h"

namespace nybble::families {
namespace {

constexpr int64_t kMostExperts = 1 << 16;

Choices choose(const Term& ranks, const Term& scores, int64_t chosen) {
  Builder& builder = ranks.builder();
  const std::vector<ValueId> outputs = builder.add_with_outputs(Route{chosen}, {ranks.id(), scores.id()});
  return {{builder, outputs[Route::kChoices]}, {builder, outputs[Route::kChosenScores]}, width_of(ranks)};
}

Term within_best_groups(const Term& ranks, const Routing& routing) {
  if (routing.experts % routing.groups != 0)
    fail("its {} experts do not divide into {} groups. Correct the numbers.", routing.experts, routing.groups);
  const Dim rows = ranks.length(0);
  const Term grouped = split_heads(ranks, routing.experts / routing.groups);
  const Term each_group = grouped.reshape({rows * routing.groups, width_of(grouped)});
  const Term merits =
      choose(each_group, each_group, 2).shares.reduce(Reduce::Kind::sum, 1).reshape({rows, routing.groups});
  const Term best = choose(merits, merits, routing.chosen_groups).experts.with_axis(1);
  const Term numbers = positions(ranks.builder(), routing.groups, 1, 3).cast(DType::int32);
  const Term is_chosen = 0.0 < equal(best, numbers).cast(DType::float32).reduce(Reduce::Kind::max, 2);
  return join_heads(where(is_chosen, grouped, -static_cast<double>(kInfinity)));
}

// A module that has each expert's matrix along its first axis, perhaps fused with another.
struct Stack {
  Module module;
  std::string tensor;
  int64_t parts = 1;
  int64_t part = 0;
};

std::optional<Stack> find_stack(const Module& block, Projection projection) {
  const bool is_down = projection == Projection::down;
  const std::string own = is_down ? "down_proj" : projection == Projection::up ? "up_proj" : "gate_proj";
  // After transformers' names come MLX's and Granite's.
  std::vector<std::pair<std::string, int64_t>> paths = {{"experts." + own, 1},
                                                        {"switch_mlp." + own, 1},
                                                        {"experts.switch_glu." + own, 1},
                                                        {is_down ? "output_linear" : "input_linear", is_down ? 1 : 2}};
  if (!is_down) paths.emplace_back("experts.gate_up_proj", 2);
  for (const auto& [path, parts] : paths) {
    const Module module = block / path;
    if (!module.has("weight") && !module.is_tensor()) continue;
    return Stack{module, module.name() + (module.is_tensor() ? "" : ".weight"), parts,
                 parts == 2 && projection == Projection::up ? 1 : 0};
  }
  return std::nullopt;
}

Term stacked_linear(const Stack& stack, const Term& x, const Choices& choices, bool has_bias) {
  Net& net = stack.module.net();
  const int64_t experts = choices.out_of;
  const int64_t channels = width_of(x);
  const bool interleaves = net.conventions().interleaves_experts;
  const bool is_transposed = interleaves && !net.checkpoint.is_coded_module(stack.tensor);
  const Shape& stored = net.checkpoint.shape(stack.tensor);
  const int64_t outputs = std::max<int64_t>(stored.size() == 3 ? stored[is_transposed ? 2 : 1] / stack.parts : 0, 1);
  const int64_t rows = outputs * stack.parts;
  const Shape shape = is_transposed ? Shape{experts, channels, rows} : Shape{experts, rows, channels};
  const int64_t first = interleaves ? stack.part : stack.part * outputs;
  const int64_t step = interleaves ? stack.parts : 1;
  net.checkpoint.take(stack.tensor, shape);

  const std::vector<float> factors = stored_factors(stack.module, experts);
  std::vector<Weights> matrices;
  for (int64_t expert = 0; expert < experts; ++expert) {
    Arrangement cut;
    if (is_transposed) {
      cut.window({experts * channels, rows}, {expert * channels, first}, {1, step}, {channels, outputs});
      cut.transpose({channels, outputs}, {1, 0});
    } else {
      cut.window({experts * rows, channels}, {expert * rows + first, 0}, {step, 1}, {outputs, channels});
    }
    matrices.push_back(
        net.checkpoint.matrix(stack.tensor, shape, std::move(cut), {.rows = outputs, .channels = channels}));
    matrices.back().multiply_by(factors[expert]);
  }

  std::vector<float> biases;
  if (stack.module.expects("bias", has_bias)) {
    const std::string name = stack.module.name() + (stack.module.is_tensor() ? "_bias" : ".bias");
    const std::vector<float> all = parameter(net.as_stored(name), experts * rows);
    for (int64_t index = 0; index < experts * outputs; ++index)
      biases.push_back(all[index / outputs * rows + first + index % outputs * step]);
  }
  net.builder.name_nodes(stack.parts == 1 ? stack.module.name()
                                          : fmt::format("{}[{}]", stack.module.name(), stack.part));
  return indexed_product(net, input_for(net, stack.tensor, x), std::move(matrices), choices.experts, biases);
}

// Each expert is a module of its own.
Term listed_linear(const Module& experts, Projection projection, const Term& x, const Choices& choices) {
  constexpr const char* kNames[][2] = {{"gate_proj", "w1"}, {"up_proj", "w3"}, {"down_proj", "w2"}};
  Net& net = experts.net();
  const auto [usual, other] = kNames[static_cast<size_t>(projection)];
  const char* const name = (experts / "0" / other).has("weight") ? other : usual;
  const int64_t outputs = (net.is_gguf ? experts / name : experts / "0" / name).rows();
  std::vector<Weights> matrices;
  for (int64_t expert = 0; expert < choices.out_of; ++expert) {
    const std::string tensor = (experts / std::to_string(expert) / name).name() + ".weight";
    if (!net.checkpoint.input_order(tensor).empty())
      fail("'{}' has reordered groups, which is not supported for experts. Use a checkpoint without desc_act.", tensor);
    matrices.push_back(net.checkpoint.matrix(tensor, outputs, width_of(x), false, 0, outputs));
  }
  (experts / name).name_nodes();
  return indexed_product(net, x, std::move(matrices), choices.experts);
}

}  // namespace

Routing read_routing(const Settings& settings, std::string_view experts_key, int64_t experts, int64_t chosen) {
  Routing routing = {.experts = settings.count(experts_key, experts, kMostExperts)};
  // A model without experts may state it too.
  routing.chosen =
      routing.experts != 0 ? settings.size("num_experts_per_tok", chosen) : settings.count("num_experts_per_tok", 0);
  return routing;
}

Routing read_sigmoid_routing(const Net& net, std::string_view experts_key, const Routing& usual) {
  constexpr int64_t kGgufSigmoid = 2;
  const Settings& settings = net.settings;
  if (settings.count("expert_gating_func", kGgufSigmoid) != kGgufSigmoid)
    fail("its expert_gating_func is not the sigmoid, which is not supported here. {}", kDecoderRemedy);
  Routing routing = read_routing(settings, experts_key, usual.experts, usual.chosen);
  routing.scores = Routing::Scores::sigmoid;
  routing.normalizes = settings.flag("norm_topk_prob", usual.normalizes);
  routing.least_sum = usual.least_sum;
  const double scale = settings.amount("routed_scaling_factor", net.is_gguf ? 1 : usual.scale);
  routing.scale = scale != 0 ? scale : 1;
  routing.groups = std::max<int64_t>(settings.count("n_group", 1), 1);
  routing.chosen_groups = std::max<int64_t>(settings.count("topk_group", routing.groups), 1);
  return routing;
}

Term router_logits(const Module& router, const Term& x, const Routing& routing, bool has_bias) {
  return linear(router, x, {.outputs = routing.experts, .has_bias = has_bias, .stays_as_stored = true});
}

Choices route(const Term& logits, const Routing& routing, const std::optional<Module>& ranking_bias) {
  const bool is_softmax = routing.scores == Routing::Scores::softmax;
  // The softmax of the chosen logits is their normalised scores.
  const Term scores = !is_softmax          ? logits.apply(Function::sigmoid)
                      : routing.normalizes ? logits
                                           : logits.apply(Softmax{});
  Term ranks = scores;
  if (ranking_bias) ranks = ranks + ranking_bias->net().constant(parameter(*ranking_bias, routing.experts));
  if (routing.chosen_groups < routing.groups) ranks = within_best_groups(ranks, routing);
  Choices choices = choose(ranks, scores, routing.chosen);
  Term& shares = choices.shares;
  if (routing.normalizes)
    shares = is_softmax ? shares.apply(Softmax{}) : shares / (shares.reduce(Reduce::Kind::sum, 1) + routing.least_sum);
  if (routing.scale != 1) shares = shares * routing.scale;
  return choices;
}

Term indexed_product(Net& net, const Term& x, std::vector<Weights> matrices, const Term& choices,
                     const std::vector<float>& biases) {
  const Experts op = {std::ssize(matrices)};
  for (Weights& matrix : matrices) matrix.is_trained = true;
  Weights stack = Weights::stacked(std::move(matrices));
  const Dims shape = {stack.format.shape.rows, stack.format.shape.channels};
  const ValueId weights = net.builder.graph().add_weights(std::move(stack), shape);
  return net.term(
      net.builder.add(op, {x.id(), weights, biases.empty() ? kAbsent : net.constant(biases).id(), choices.id()}));
}

Term expert_linear(const Module& block, Projection projection, const Term& x, const Choices& choices, bool has_bias) {
  const std::optional<Stack> stack = find_stack(block, projection);
  if (stack) return stacked_linear(*stack, x, choices, has_bias);
  if (has_bias) fail("'{}' has no stack of experts. Download the model again.", block.name());
  return listed_linear(block / "experts", projection, x, choices);
}

Term weighted_sum(const Term& results, const Choices& choices) {
  return join_heads(choices.shares.with_axis(1).apply(MatMul{}, {results}));
}

Term gated_experts(const Module& block, const Term& x, const Choices& choices, const Elementwise& activation) {
  const Term input = x.with_axis(1);
  const Term gate = expert_linear(block, Projection::gate, input, choices);
  const Term up = expert_linear(block, Projection::up, input, choices);
  const Term results = expert_linear(block, Projection::down, gate.apply(activation) * up, choices);
  if (width_of(results) != width_of(x))
    fail("the experts of '{}' change the width. Download the model again.", block.name());
  return weighted_sum(results, choices);
}

}  // namespace nybble::families
