// DeBERTa v2 and v3: BERT, whose scores also match each query and each key with an embedding of their distance.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/text.h"
#include "import/blocks/encoder.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

constexpr int64_t kFarthestEmbedded = 1 << 20;

struct Distances {
  int64_t farthest = 0;
  int64_t buckets =
      0;  // Unless 0, so many on each side: the nearer half hold one distance each, and the rest ever more.

  int64_t span() const { return buckets != 0 ? buckets : farthest; }

  // In fp32, as transformers decides the buckets' edges.
  int64_t row_of(int64_t offset) const {
    const int64_t half = buckets / 2;
    int64_t bucket = std::abs(offset);
    if (buckets != 0 && bucket > half) {
      const auto growth = [&](int64_t distance) {
        return std::log(static_cast<float>(distance) / static_cast<float>(half));
      };
      bucket =
          half + static_cast<int64_t>(std::ceil(growth(bucket) / growth(farthest - 1) * static_cast<float>(half - 1)));
    }
    return std::clamp<int64_t>(span() + (offset < 0 ? -bucket : bucket), 0, 2 * span() - 1);
  }
};

Distances read_distances(const Settings& settings) {
  const auto stated = [&](const char* key) { return std::max<int64_t>(settings.config().get_or<int64_t>(key, -1), 0); };
  const int64_t farthest = stated("max_relative_positions");
  const Distances distances = {farthest != 0 ? farthest : settings.size("max_position_embeddings", 512),
                               stated("position_buckets")};
  if (distances.farthest > kFarthestEmbedded || distances.buckets == 1 ||
      distances.buckets / 2 >= distances.farthest - 1)
    fail("its position_buckets do not suit its max_relative_positions. Correct them, or download the model again.");
  return distances;
}

// [length, length]: for each query and key, the row of their distance's embedding.
Term distance_rows(Net& net, const Distances& distances, const Dim& length) {
  std::vector<int64_t> rows;
  for (int64_t offset = -distances.farthest; offset <= distances.farthest; ++offset)
    rows.push_back(distances.row_of(offset));
  const auto farthest = static_cast<double>(distances.farthest);
  const Term offsets = positions(net.builder, length, 0, 2) + farthest - positions(net.builder, length);
  return net.constant(Tensor::from(rows, {std::ssize(rows)})).gather(0, clamped(offsets, 0.0, 2 * farthest));
}

// It is a list, or names between bars.
bool scores_by(const Json& config, const char* kind) {
  const std::optional<Json> kinds = config.find("pos_att_type");
  if (!kinds) return false;
  if (kinds->is_string()) return contains(lower_case(kinds->as<std::string>()), kind);
  return std::ranges::count(kinds->as<std::vector<std::string>>(), kind) != 0;
}

}  // namespace

void deberta_v2(Net& net) {
  const Settings& settings = net.settings;
  const Json& config = settings.config();
  if (config.get_or<int64_t>("conv_kernel_size", 0) > 0)
    fail("config.json sets conv_kernel_size, as the largest DeBERTa v2 do, which is not supported. {}", kExportRemedy);
  if (!settings.flag("relative_attention"))
    fail("config.json leaves relative_attention off, which is not supported. {}", kExportRemedy);
  pass_over(config, {"attention_head_size", "conv_act"});
  EncoderSizes sizes = read_bert_sizes(net, {.width = 1536, .heads = 24, .layers = 24, .mlp = {6144}, .epsilon = 1e-7});
  sizes.has_position_table = settings.flag("position_biased_input", true);
  const bool shares_projections = settings.flag("share_att_key");
  const std::array is_scored = {scores_by(config, "c2p"), scores_by(config, "p2c")};
  const Distances distances = read_distances(settings);
  Encoder encoder(net, "deberta.", sizes);
  const float scale =
      inverse_root(static_cast<double>(encoder.head_size() * (1 + std::ranges::count(is_scored, true))));

  Term x = encoder.embed(settings.count("type_vocab_size", 0) > 0);
  // Microsoft's files keep tables from pretraining.
  net.checkpoint.pass_over((net / sizes.word_table / "_weight").name());
  net.checkpoint.pass_over(
      (net / "embeddings.position_embeddings" / (sizes.has_position_table ? "_weight" : "")).name());
  const Dim& length = encoder.batch().length();
  const int64_t rows = 2 * distances.span();
  Term embeddings = exact_rows(net / "encoder.rel_embeddings", {rows, sizes.width}, positions(net.builder, rows, 1, 2));
  if (contains(lower_case(config.get_or<std::string>("norm_rel_ebd", "none")), "layer_norm"))
    embeddings = layer_norm(net / "encoder.LayerNorm", embeddings);
  const Term row_of_pair = distance_rows(net, distances, length);

  for (const Module& layer : encoder.layers("encoder.layer")) {
    const Module attention = layer / "attention.self";
    const std::array<Term, 3> qkv = encoder.project(attention, {"query_proj", "key_proj", "value_proj"}, x);
    Term bias = x.filled(0, {1});
    // The queries meet the distances' keys, and the keys their queries.
    for (const int64_t side : {0, 1}) {
      if (!is_scored[side]) continue;
      const std::string projection =
          std::string(shares_projections ? "" : "pos_") + (side == 0 ? "key_proj" : "query_proj");
      const Term others = encoder.by_head(linear(attention / projection, embeddings, {sizes.width}) * scale);
      const Term scores = encoder.by_head(qkv[side]).apply(MatMul{}, {others.transpose({0, 1, 3, 2})});
      const Term places = positions(net.builder, length, side, 2) * static_cast<double>(rows) + row_of_pair;
      bias = scores.reshape({encoder.batch().size(), sizes.heads, length * rows}).gather(2, places) + bias;
    }
    x = finish_bert_layer(layer, x, encoder.mix_with_bias(layer, qkv, scale, bias), sizes);
  }
  encoder.finish(x, {"pooler.dense", settings.activation("pooler_hidden_act", "gelu", kExportRemedy), "classifier"});
}

}  // namespace nybble::families
