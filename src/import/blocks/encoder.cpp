#include "import/blocks/encoder.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace nybble::families {
namespace {

constexpr int64_t kUsualTextLength = 128;
constexpr const char* kPositionTable = "embeddings.position_embeddings";

Term integer(Net& net, int64_t value) { return net.term(net.builder.scalar(static_cast<double>(value), DType::int64)); }

}  // namespace

EncoderSizes read_bert_sizes(const Net& net) {
  const Settings& settings = net.settings;
  settings.require_encoder();
  return {
      .width = settings.size("hidden_size", 768),
      .heads = settings.size("num_attention_heads", 12),
      .layers = settings.size("num_hidden_layers", 12, kMostLayers),
      .mlp = {settings.size("intermediate_size", 3072), settings.activation("hidden_act", "gelu", kExportRemedy), true},
      .epsilon = settings.amount("layer_norm_eps", 1e-12)};
}

Encoder::Encoder(Net& net, const char* prefix, const EncoderSizes& sizes)
    : net_(net),
      sizes_(sizes),
      head_size_(head_size_of(sizes.width, sizes.heads)),
      batch_(net.builder.new_length("batch", 1)) {
  net.find_prefix("embeddings.word_embeddings.weight", {prefix});
  net.epsilon = static_cast<float>(sizes.epsilon);
  longest_ = (net / kPositionTable).rows() - (sizes.padding_token.value_or(-1) + 1);
  length_ = net.builder.new_length("length", std::clamp<int64_t>(longest_, 1, kUsualTextLength));
}

std::optional<Term> Encoder::optional_input(const char* name, bool is_exported) {
  if (net_.import.overridden_inputs.contains(name))
    return net_.term(net_.builder.input(name, {DType::int64, {batch_, length_}}));
  const auto axis_names = is_exported ? std::vector<std::string>{"batch", "length"} : std::vector<std::string>(2);
  net_.model.optional_inputs.push_back({name, DType::int64, {-1, -1}, axis_names, true});
  return std::nullopt;
}

Term Encoder::table_rows(const Module& table, const Term& indices) const {
  return exact_rows(table, {table.rows(), sizes_.width}, indices);
}

Term Encoder::positions_of(const Term& tokens) const {
  (net_ / kPositionTable).name_nodes();
  net_.builder.assume().require(
      is_less(length_, longest_ + 1),
      fmt::format("input_ids is {{}}, but the model takes at most {} tokens. Shorten the text.", longest_),
      {{batch_, length_}});
  if (!sizes_.padding_token) return positions(net_.builder, length_);

  const Term padding = integer(net_, *sizes_.padding_token);
  const Term is_padding = equal(tokens, padding);
  // A running count of the other tokens, by doubling.
  Term count = where(is_padding, integer(net_, 0), 1.0);
  for (int64_t shift = 1; shift < longest_; shift *= 2)
    count = count + count.apply(Pad{Pad::Mode::constant, {0, shift}, {0, 0}}).narrow(1, 0, length_);
  return where(is_padding, padding, count + padding);
}

Term Encoder::embed(bool has_token_types) {
  const Term tokens = net_.term(net_.builder.input("input_ids", {DType::int64, {batch_, length_}}));
  net_.builder.name_nodes("attention_mask");
  if (const std::optional<Term> mask = optional_input("attention_mask", true)) mask_ = mask->cast(DType::boolean);

  const Module words = net_ / "embeddings.word_embeddings";
  words.name_nodes();
  Term x = net_.term(net_.builder.add(Lookup{}, {tokens.id(), table_weights(words, words.rows(), sizes_.width)}));
  if (const Module table = net_ / "embeddings.token_type_embeddings"; table.expects("weight", has_token_types)) {
    // RoBERTa and its kin have the table, but their tokenizers give no types.
    const std::optional<Term> types = optional_input("token_type_ids", !sizes_.padding_token && table.rows() > 1);
    x = x + table_rows(table, types ? *types : integer(net_, 0));
  }
  return layer_norm(net_ / "embeddings.LayerNorm", x + table_rows(net_ / kPositionTable, positions_of(tokens)));
}

std::vector<Module> Encoder::layers(const char* path) {
  layers_name_ = net_.is_gguf ? "blk." : (net_ / path).name() + ".";
  return net_.numbered(path, sizes_.layers);
}

// Attention takes a bias or a mask, but not both, so this is spelt out.
Term Encoder::attend_with_bias(const std::array<Term, 3>& qkv, float scale, const Term& bias) const {
  const auto by_head = [&](const Term& x, Shape order) {
    return x.reshape({batch_, length_, sizes_.heads, head_size_}).transpose(std::move(order));
  };
  const Term queries = by_head(qkv[0] * scale, {0, 2, 1, 3});
  Term scores = queries.apply(MatMul{}, {by_head(qkv[1], {0, 2, 3, 1})}) + bias;
  if (mask_) scores = where(mask_->reshape({batch_, 1, 1, length_}), scores, std::numeric_limits<float>::lowest());
  const Term mixed = scores.apply(Softmax{}).apply(MatMul{}, {by_head(qkv[2], {0, 2, 1, 3})});
  return mixed.transpose({0, 2, 1, 3}).reshape({batch_, length_, sizes_.width});
}

Term Encoder::attend(const Module& layer, const char* module, const QkvNames& names, const Term& x,
                     const std::optional<Term>& bias) {
  const std::array<Term, 3> qkv = project_qkv(layer / module, names, x, sizes_.width, sizes_.width, true);
  (layer / "attention").name_nodes();
  const auto scale = static_cast<float>(1 / std::sqrt(head_size_));
  if (bias) return attend_with_bias(qkv, scale, *bias);
  return net_.term(
      net_.builder.add(Attention{{.size = head_size_, .scale = scale}},
                       {qkv[0].id(), qkv[1].id(), qkv[2].id(), kAbsent, kAbsent, mask_ ? mask_->id() : kAbsent}));
}

Term Encoder::classify(const Classifier& classifier, Term x) const {
  if (!classifier.pooler.empty()) {
    const Module pooler = net_.as_stored(classifier.pooler);
    pooler.name_nodes();
    x = linear(pooler, x.gather(1, integer(net_, 0)), {sizes_.width, pooler.has("bias"), classifier.activation});
  }
  const Module output = net_.as_stored(classifier.output);
  return linear(output, x, {output.rows(), output.has("bias")});
}

void Encoder::finish(const Term& x, const Classifier& of_texts) {
  const std::optional<Classifier> classifier = net_.settings.classifier(of_texts);
  if (classifier) net_.builder.output("logits", classify(*classifier, x).id());
  if (!classifier || classifier->keeps_hidden_state) net_.builder.output("last_hidden_state", x.id());

  // Heads for other tasks come after the last hidden state, and do not change it. In GGUF, no setting says which there
  // are.
  const bool ignores_other_heads = !net_.is_gguf || net_.checkpoint.is_saved();
  const auto is_harmless = [&](std::string_view name) {
    const bool is_inside = name.starts_with(layers_name_) || name.starts_with(net_.prefix() + "embeddings.");
    return name.ends_with("_ids") || (ignores_other_heads && !is_inside);
  };
  net_.checkpoint.refuse_unused(is_harmless, kExportRemedy);
}

}  // namespace nybble::families
