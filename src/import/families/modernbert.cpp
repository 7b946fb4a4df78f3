// ModernBERT: norms before each branch, RoPE, a gated MLP, and windows in all but the first of every few layers.
#include "base/error.h"
#include "import/blocks/encoder.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

std::vector<bool> windowed_layers(const Settings& settings, int64_t layers) {
  settings.require_layer_types("layer_types", {"full_attention", "sliding_attention"});
  const auto types = settings.config().get_or<std::vector<std::string>>("layer_types", {});
  if (!types.empty() && std::ssize(types) != layers)
    settings.config().at("layer_types").refuse("a type for each layer");
  const int64_t period = settings.size("global_attn_every_n_layers", 3);
  std::vector<bool> has_window(layers);
  for (int64_t layer = 0; layer < layers; ++layer)
    has_window[layer] = types.empty() ? layer % period != 0 : types[layer] == "sliding_attention";
  return has_window;
}

Term classify(Net& net, const Encoder& encoder, Term x, bool of_texts, const EncoderSizes& sizes) {
  const Settings& settings = net.settings;
  const auto pooling = settings.config().get_or<std::string>("classifier_pooling", "cls");
  if (pooling != "cls" && pooling != "mean") settings.config().at("classifier_pooling").refuse("cls or mean");
  if (of_texts) x = pooling == "cls" ? x.at(1, 0) : encoder.batch().mean(x);
  x = linear(net.as_stored("head.dense"), x,
             {sizes.width, settings.flag("classifier_bias"), settings.activation("classifier_activation", "gelu")});
  return stored_linear(net.as_stored("classifier"), layer_norm(net.as_stored("head.norm"), x, sizes.has_norm_bias),
                       true);
}

}  // namespace

void modernbert(Net& net) {
  const Settings& settings = net.settings;
  settings.require_encoder(/*has_position_table=*/false);
  pass_over(settings.config(), {"decoder_bias", "repad_logits_with_grad", "layer_norm_eps", "position_embedding_type"});
  if (settings.config().find("rope_scaling")) settings.config().at("rope_scaling").refuse("null for this architecture");
  const EncoderSizes sizes = {.width = settings.size("hidden_size", 768),
                              .heads = settings.size("num_attention_heads", 12),
                              .layers = settings.size("num_hidden_layers", 22, kMostLayers),
                              .mlp = {settings.size("intermediate_size", 1152),
                                      settings.stated_activation("hidden_activation", "gelu"),
                                      settings.flag("mlp_bias"),
                                      {.down = "Wo", .fused = "Wi"}},
                              .epsilon = settings.amount("norm_eps", 1e-5),
                              .has_position_table = false,
                              .has_qkv_bias = settings.flag("attention_bias"),
                              .has_norm_bias = settings.flag("norm_bias"),
                              .word_table = "embeddings.tok_embeddings",
                              .embedding_norm = "embeddings.norm"};
  Encoder encoder(net, "model.", sizes);
  const Ropes ropes = settings.ropes(encoder.head_size(), settings.size("max_position_embeddings", 8192),
                                     {.theta = 160'000,
                                      .window_theta = 10'000,
                                      .theta_key = "global_rope_theta",
                                      .window_theta_key = "local_rope_theta"});
  const std::array rotations = {encoder.rotation(ropes.full), encoder.rotation(ropes.window)};
  const std::vector<bool> has_window = windowed_layers(settings, sizes.layers);
  const int64_t reach = settings.size("local_attention", 128) / 2;
  const auto norm = [&](const Module& module, const Term& x) { return layer_norm(module, x, sizes.has_norm_bias); };

  Term x = encoder.embed(/*has_token_types=*/false);
  for (int64_t index = 0; const Module& layer : encoder.layers("layers")) {
    const Term mixed =
        encoder.attend(layer, "attn", {.fused = "Wqkv"}, index == 0 ? x : norm(layer / "attn_norm", x),
                       rotations[has_window[index] ? 1 : 0], has_window[index] ? reach : Attention::kAll);
    x = linear(layer / "attn.Wo", mixed, {sizes.width, sizes.has_qkv_bias}) + x;
    x = fused_gated_mlp(layer / "mlp", norm(layer / "mlp_norm", x), sizes.mlp) + x;
    ++index;
  }
  x = norm(net / "final_norm", x);
  const std::optional<Classifier> head =
      net.is_gguf ? std::nullopt : settings.classifier({.pooler = "head", .output = "classifier"});
  if (head) x = classify(net, encoder, x, !head->pooler.empty(), sizes);
  net.builder.output(head ? "logits" : "last_hidden_state", x.id());
  encoder.refuse_unused();
}

}  // namespace nybble::families
