// MPNet: RoBERTa, with a bias on each score for the distance between its two tokens.
#include <algorithm>
#include <cmath>

#include "import/blocks/encoder.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

// Half the buckets are for each direction. Half of those hold one distance each, and the rest ever more.
constexpr int64_t kDistanceBuckets = 32;
constexpr int64_t kFarthestDistance = 128;

int64_t bucket_of(int64_t offset) {
  constexpr int64_t kHalf = kDistanceBuckets / 2;
  constexpr int64_t kExact = kHalf / 2;
  int64_t bucket = std::abs(offset);
  if (bucket >= kExact) {
    const double share =
        std::log2(static_cast<double>(bucket) / kExact) / std::log2(double{kFarthestDistance} / kExact);
    bucket = std::min(kExact + static_cast<int64_t>(share * (kHalf - kExact)), kHalf - 1);
  }
  return offset > 0 ? kHalf + bucket : bucket;
}

// [heads, length, length]
Term relative_bias(const Module& table, int64_t heads, const Dim& length) {
  std::vector<int64_t> buckets;
  for (int64_t offset = -kFarthestDistance; offset <= kFarthestDistance; ++offset) buckets.push_back(bucket_of(offset));
  const Term by_offset = exact_rows(table, {std::max(table.rows(), kDistanceBuckets), heads},
                                    table.net().constant(Tensor::from(buckets, {std::ssize(buckets)})));
  const Term keys = positions(table.net().builder, length);
  const Term offsets = keys + double{kFarthestDistance} - keys.reshape({length, 1});
  return by_offset.transpose({1, 0}).gather(1, clamped(offsets, 0.0, 2.0 * kFarthestDistance));
}

}  // namespace

void mpnet(Net& net) {
  EncoderSizes sizes = read_bert_sizes(net);
  sizes.padding_token = 1;
  Encoder encoder(net, "mpnet.", sizes);

  Term x = encoder.embed(/*has_token_types=*/false);
  const Term bias = relative_bias(net / "encoder.relative_attention_bias", sizes.heads, x.length(1));
  const float scale = inverse_root(static_cast<double>(encoder.head_size()));
  for (const Module& layer : encoder.layers("encoder.layer")) {
    const Term mixed =
        encoder.mix_with_bias(layer, encoder.project(layer / "attention.attn", {"q", "k", "v"}, x), scale, bias);
    x = layer_norm(layer / "attention.LayerNorm", linear(layer / "attention.attn.o", mixed, {sizes.width}) + x);
    x = layer_norm(layer / "output.LayerNorm",
                   mlp(layer / "intermediate.dense", layer / "output.dense", x, sizes.mlp) + x);
  }
  encoder.finish(x, {.pooler = "classifier.dense", .output = "classifier.out_proj"});
}

}  // namespace nybble::families
