// Layers of a transformer that reads its whole input at once, [batch, length, width], and keeps no state.
#pragma once

#include <array>
#include <optional>

#include "import/blocks/layers.h"
#include "import/blocks/rope.h"

namespace nybble::families {

// As defaults, these are CLIP's.
struct LayerNames {
  const char* attention_norm = "layer_norm1";
  QkvNames qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"};
  const char* output = "self_attn.out_proj";
  const char* mlp_norm = "layer_norm2";
  const char* up = "mlp.fc1";
  const char* down = "mlp.fc2";
};

struct Transformer {
  int64_t width = 768;
  int64_t heads = 12;
  int64_t layers = 12;
  Mlp mlp = {3072, {Function::gelu}, true};
  LayerNames names = {};
  bool has_qkv_bias = true;
  bool is_causal = false;
  Rotation rotation = {};
  std::optional<Term> mask = {};  // Booleans [batch, keys].

  int64_t head_size() const { return head_size_of(width, heads); }

  // A bias on the keys changes no result, and some models leave it out.
  Term keys(const Module& layer, const Term& x) const;
  // The heads' results side by side: of `x` attending to itself, or to `others`.
  Term mix(const Module& layer, const Term& x, const std::optional<Term>& others = {}) const;
  Term output(const Module& layer, const Term& mixed) const { return linear(layer / names.output, mixed, {width}); }
  Term feed_forward(const Module& layer, const Term& x) const;

  // With `keeps_first_only`, only the first token goes on once it has seen the others.
  Term pre_norm_layer(const Module& layer, const Term& x, bool keeps_first_only = false) const;
  Term post_norm_layer(const Module& layer, const Term& x) const;
};

// Reads BERT's keys, with `usual` for those that are absent, and sets the norms' epsilon.
Transformer read_transformer(Net& net, const Json& config, Transformer usual, const char* usual_activation,
                             double usual_epsilon);

// Attention, spelt out for what that operation does not take on every backend: a bias that broadcasts to
// [batch, heads, length, keys], or other keys than queries.
Term attend_in_steps(const std::array<Term, 3>& qkv, int64_t head_size, float scale,
                     const std::optional<Term>& bias = {}, const std::optional<Term>& mask = {});

// T5's biases: short distances have a bucket each, and longer ones share ever wider buckets.
struct DistanceBuckets {
  int64_t count = 32;
  int64_t farthest = 128;

  // [heads, length, length], with half the buckets for each direction.
  Term both_ways(const Module& table, int64_t heads, const Dim& length) const;
  // [heads, distances], as CachedAttention takes them.
  Term backwards(const Module& table, int64_t heads, int64_t distances) const;
};

}  // namespace nybble::families
