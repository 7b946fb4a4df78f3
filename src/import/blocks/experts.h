// Mixtures of experts. A router chooses a few for each row, and the row's result is their results' weighted sum.
#pragma once

#include "import/blocks/layers.h"

namespace nybble::families {

struct Routing {
  enum class Scores : uint8_t { softmax, sigmoid };

  int64_t experts = 0;  // 0 for a model that has none.
  int64_t chosen = 0;
  Scores scores = Scores::softmax;
  bool normalizes = true;    // The chosen experts' scores are divided by their sum,
  double least_sum = 1e-20;  // plus this, which only a sigmoid needs.
  double scale = 1;
  // Experts come only from the groups whose two best rank highest together.
  int64_t groups = 1;
  int64_t chosen_groups = 1;
};

// Both [rows, chosen].
struct Choices {
  Term experts;
  Term shares;
  int64_t out_of = 0;
};

// `experts_key` and num_experts_per_tok, with softmax scores.
Routing read_routing(const Settings& settings, std::string_view experts_key, int64_t experts, int64_t chosen);
// DeepSeek V3's: sigmoid scores, with its keys for their groups and scale.
Routing read_sigmoid_routing(const Net& net, std::string_view experts_key, const Routing& usual);

Term router_logits(const Module& router, const Term& x, const Routing& routing, bool has_bias = false);
// A `ranking_bias` tensor changes which experts are chosen, and not their shares.
Choices route(const Term& logits, const Routing& routing, const std::optional<Module>& ranking_bias = {});

enum class Projection : uint8_t { gate, up, down };

// One linear layer of the experts that `block` holds, however they are stored. x is [rows, 1 or chosen, C].
Term expert_linear(const Module& block, Projection projection, const Term& x, const Choices& choices,
                   bool has_bias = false);
// [rows, chosen, C] to [rows, C].
Term weighted_sum(const Term& results, const Choices& choices);
// The usual experts, each of which is a gated MLP.
Term gated_experts(const Module& block, const Term& x, const Choices& choices, const Elementwise& activation);

// [rows, 1 or chosen, C] times the matrices that int32 [rows, chosen] names.
Term indexed_product(Net& net, const Term& x, std::vector<Weights> matrices, const Term& choices,
                     const std::vector<float>& biases = {});

}  // namespace nybble::families
