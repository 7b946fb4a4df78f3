#include "import/blocks/transformer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace nybble::families {
namespace {

constexpr float kQuickGeluSharpness = 1.702f;

// In float32, since the rounding decides the distances at the buckets' edges.
int64_t bucket_of(int64_t distance, int64_t buckets, int64_t farthest) {
  const int64_t exact = buckets / 2;
  if (distance < exact) return distance;
  const float share = std::log(static_cast<float>(distance) / static_cast<float>(exact)) /
                      static_cast<float>(std::log(static_cast<double>(farthest) / static_cast<double>(exact)));
  return std::min(exact + static_cast<int64_t>(share * static_cast<float>(buckets - exact)), buckets - 1);
}

// [heads, buckets]
Term biases_of(const Module& table, const DistanceBuckets& rule, int64_t heads, const std::vector<int64_t>& buckets) {
  const Term indices = table.net().constant(Tensor::from(buckets, {std::ssize(buckets)}));
  return exact_rows(table, {std::max(table.rows(), rule.count), heads}, indices).transpose({1, 0});
}

}  // namespace

Term Transformer::keys(const Module& layer, const Term& x) const {
  return linear(layer / names.qkv.keys, x, {width, (layer / names.qkv.keys).has("bias")});
}

Term Transformer::mix(const Module& layer, const Term& x, const std::optional<Term>& others) const {
  const Term& source = others ? *others : x;
  const auto [q, k, v] =
      (layer / names.qkv.fused).has("weight")
          ? project_qkv(layer, names.qkv, x, width, width, has_qkv_bias)
          : std::array{linear(layer / names.qkv.queries, x, {width, has_qkv_bias}), keys(layer, source),
                       linear(layer / names.qkv.values, source, {width, has_qkv_bias})};
  (layer / "attention").name_nodes();
  const Attention op = {
      {head_size(), inverse_root(static_cast<double>(head_size()))}, Attention::kAll, is_causal ? 0 : Attention::kAll};
  Net& net = layer.net();
  return net.term(
      net.builder.add(op, {q.id(), k.id(), v.id(), rotation.cosines, rotation.sines, mask ? mask->id() : kAbsent}));
}

Term Transformer::feed_forward(const Module& layer, const Term& x) const {
  return families::mlp(layer / names.up, layer / names.down, x, mlp);
}

Term Transformer::pre_norm_layer(const Module& layer, const Term& x, bool keeps_first_only) const {
  const auto kept = [&](const Term& tokens) { return keeps_first_only ? tokens.narrow(1, 0, 1) : tokens; };
  const Term rest = kept(x);
  const Term attended = output(layer, kept(mix(layer, layer_norm(layer / names.attention_norm, x)))) + rest;
  return feed_forward(layer, layer_norm(layer / names.mlp_norm, attended)) + attended;
}

Term Transformer::post_norm_layer(const Module& layer, const Term& x) const {
  const Term attended = layer_norm(layer / names.attention_norm, output(layer, mix(layer, x)) + x);
  return layer_norm(layer / names.mlp_norm, feed_forward(layer, attended) + attended);
}

Transformer read_transformer(Net& net, const Json& config, Transformer usual, const char* usual_activation,
                             double usual_epsilon) {
  net.epsilon = static_cast<float>(amount_in(config, "layer_norm_eps", usual_epsilon));
  usual.width = size_in(config, "hidden_size", usual.width);
  usual.heads = size_in(config, "num_attention_heads", usual.heads);
  usual.layers = size_in(config, "num_hidden_layers", usual.layers, kMostLayers);
  usual.mlp.width = size_in(config, "intermediate_size", usual.mlp.width);
  const auto activation = config.get_or<std::string>("hidden_act", usual_activation);
  if (activation == "quick_gelu") usual.mlp.sharpness = kQuickGeluSharpness;
  usual.mlp.activation = activation_named(activation == "quick_gelu" ? "silu" : activation, kExportRemedy);
  return usual;
}

Term attend_in_steps(const std::array<Term, 3>& qkv, int64_t head_size, float scale, const std::optional<Term>& bias,
                     const std::optional<Term>& mask) {
  const auto by_head = [&](const Term& x) { return split_heads(x, head_size).transpose({0, 2, 1, 3}); };
  const Term keys = split_heads(qkv[1], head_size).transpose({0, 2, 3, 1});
  Term scores = by_head(scale != 1 ? qkv[0] * scale : qkv[0]).apply(MatMul{}, {keys});
  if (bias) scores = scores + *bias;
  if (mask)
    scores =
        where(mask->reshape({mask->length(0), 1, 1, mask->length(1)}), scores, std::numeric_limits<float>::lowest());
  return join_heads(scores.apply(Softmax{}).apply(MatMul{}, {by_head(qkv[2])}).transpose({0, 2, 1, 3}));
}

Term DistanceBuckets::both_ways(const Module& table, int64_t heads, const Dim& length) const {
  std::vector<int64_t> buckets;
  for (int64_t offset = -farthest; offset <= farthest; ++offset)
    buckets.push_back((offset > 0 ? count / 2 : 0) + bucket_of(std::abs(offset), count / 2, farthest));
  const Term by_offset = biases_of(table, *this, heads, buckets);
  const Term keys = positions(table.net().builder, length);
  const auto reach = static_cast<double>(farthest);
  return by_offset.gather(1, clamped(keys + reach - keys.reshape({length, 1}), 0.0, 2 * reach));
}

Term DistanceBuckets::backwards(const Module& table, int64_t heads, int64_t distances) const {
  std::vector<int64_t> buckets;
  while (distances-- > 0) buckets.push_back(bucket_of(distances, count, farthest));
  return biases_of(table, *this, heads, buckets);
}

}  // namespace nybble::families
