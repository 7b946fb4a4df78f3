#include "import/blocks/encoder.h"

#include "base/error.h"
#include "import/blocks/transformer.h"

namespace nybble::families {
namespace {

constexpr const char* kPositionTable = "embeddings.position_embeddings";

Term integer(Net& net, int64_t value) { return net.term(net.builder.scalar(static_cast<double>(value), DType::int64)); }

int64_t longest_text(Net& net, const char* prefix, const EncoderSizes& sizes) {
  net.find_prefix(std::string(sizes.word_table) + ".weight", {prefix});
  if (!sizes.has_position_table) return kLongestAxis;
  return (net / kPositionTable).rows() - (sizes.padding_token.value_or(-1) + 1);
}

}  // namespace

EncoderSizes read_bert_sizes(const Net& net, const EncoderSizes& usual) {
  const Settings& settings = net.settings;
  settings.require_encoder(/*has_position_table=*/true);
  return {.width = settings.size("hidden_size", usual.width),
          .heads = settings.size("num_attention_heads", usual.heads),
          .layers = settings.size("num_hidden_layers", usual.layers, kMostLayers),
          .mlp = {settings.size("intermediate_size", usual.mlp.width),
                  settings.activation("hidden_act", "gelu", kExportRemedy), true},
          .epsilon = settings.amount("layer_norm_eps", usual.epsilon)};
}

Encoder::Encoder(Net& net, const char* prefix, const EncoderSizes& sizes)
    : net_(net),
      sizes_(sizes),
      head_size_(head_size_of(sizes.width, sizes.heads)),
      longest_(longest_text(net, prefix, sizes)),
      batch_(net, longest_) {
  net.epsilon = static_cast<float>(sizes.epsilon);
}

Term Encoder::table_rows(const Module& table, const Term& indices) const {
  return exact_rows(table, {table.rows(), sizes_.width}, indices);
}

Term Encoder::positions_of(const Term& tokens) const {
  const Dim& length = batch_.length();
  (net_ / kPositionTable).name_nodes();
  net_.builder.assume().require(
      is_less(length, longest_ + 1),
      fmt::format("input_ids is {{}}, but the model takes at most {} tokens. Shorten the text.", longest_),
      {tokens.shape()});
  if (!sizes_.padding_token) return positions(net_.builder, length);

  const Term padding = integer(net_, *sizes_.padding_token);
  const Term is_padding = equal(tokens, padding);
  // A running count of the other tokens, by doubling.
  Term count = where(is_padding, integer(net_, 0), 1.0);
  for (int64_t shift = 1; shift < longest_; shift *= 2)
    count = count + count.apply(Pad{Pad::Mode::constant, {0, shift}, {0, 0}}).narrow(1, 0, length);
  return where(is_padding, padding, count + padding);
}

Term Encoder::embed(bool has_token_types) {
  const Term& tokens = batch_.tokens();
  const Module words = net_ / sizes_.word_table;
  words.name_nodes();
  Term x = net_.term(net_.builder.add(Lookup{}, {tokens.id(), table_weights(words, words.rows(), sizes_.width)}));
  if (const Module table = net_ / "embeddings.token_type_embeddings"; table.expects("weight", has_token_types)) {
    // RoBERTa and its kin have the table, but their tokenizers give no types.
    const std::optional<Term> types =
        batch_.optional_input("token_type_ids", !sizes_.padding_token && table.rows() > 1);
    x = x + table_rows(table, types ? *types : integer(net_, 0));
  }
  if (sizes_.has_position_table) x = x + table_rows(net_ / kPositionTable, positions_of(tokens));
  return layer_norm(net_ / sizes_.embedding_norm, x, sizes_.has_norm_bias);
}

std::vector<Module> Encoder::layers(const char* path) {
  layers_name_ = net_.is_gguf ? "blk." : (net_ / path).name() + ".";
  std::vector<Module> layers = net_.numbered(path, sizes_.layers);
  last_layer_name_ = layers.back().name();
  return layers;
}

Rotation Encoder::rotation(const Rope& rope) const {
  net_.builder.name_nodes("rope");
  return add_rotation(net_.builder, rope, batch_.row_positions().id(), batch_.row_lengths().id());
}

std::array<Term, 3> Encoder::project(const Module& attention, const QkvNames& names, const Term& x) const {
  return project_qkv(attention, names, x, sizes_.width, sizes_.width, sizes_.has_qkv_bias);
}

Term Encoder::mix_with_bias(const Module& layer, const std::array<Term, 3>& qkv, float scale, const Term& bias) const {
  (layer / "attention").name_nodes();
  return attend_in_steps(qkv, head_size_, scale, bias, batch_.mask());
}

Term Encoder::attend(const Module& layer, const char* module, const QkvNames& names, const Term& x,
                     const Rotation& rotation, int64_t reach) const {
  const std::array<Term, 3> qkv = project(layer / module, names, x);
  (layer / "attention").name_nodes();
  const AttentionHeads heads = {.size = head_size_, .scale = inverse_root(static_cast<double>(head_size_))};
  return batch_.attend({heads, reach, reach}, qkv, rotation);
}

Term finish_bert_layer(const Module& layer, const Term& x, const Term& mixed, const EncoderSizes& sizes) {
  const Term attended = layer_norm(layer / "attention.output.LayerNorm",
                                   linear(layer / "attention.output.dense", mixed, {sizes.width}) + x);
  return layer_norm(layer / "output.LayerNorm",
                    mlp(layer / "intermediate.dense", layer / "output.dense", attended, sizes.mlp) + attended);
}

Term Encoder::needed_of(const Module& layer, const Term& tokens) const {
  const bool reads_first_only = !net_.is_gguf && net_.settings.task() == Settings::Task::classify_texts;
  return reads_first_only && layer.name() == last_layer_name_ ? tokens.narrow(1, 0, 1) : tokens;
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
  refuse_unused();
}

// Heads for other tasks come after the last hidden state, and do not change it. In GGUF, no setting says which there
// are.
void Encoder::refuse_unused() const {
  const bool ignores_other_heads = !net_.is_gguf || net_.checkpoint.is_saved();
  const auto is_harmless = [&](std::string_view name) {
    const bool is_inside = name.starts_with(layers_name_) || name.starts_with(net_.prefix() + "embeddings.");
    return name.ends_with("_ids") || (ignores_other_heads && !is_inside);
  };
  net_.checkpoint.refuse_unused(is_harmless, kExportRemedy);
}

}  // namespace nybble::families
