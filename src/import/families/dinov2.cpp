// DINOv2: a ViT for images of any size, with a scale on each residual branch, and perhaps register tokens.
#include "import/blocks/images.h"
#include "import/blocks/transformer.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

Term cubic_kernel(const Term& offsets, double a) {
  const Term d = offsets.apply(Function::abs);
  return where(d <= 1.0, (d * (a + 2) - (a + 3)) * d * d + 1.0,
               where(d < 2.0, (((d - 5.0) * d + 8.0) * d - 4.0) * a, 0.0));
}

// PyTorch's bicubic resizing along the middle axis. Without antialiasing it repeats the edges, and with it, it widens
// the kernel and leaves out what lies beyond them.
Term resized_rows(const Term& table, const Dim& rows, bool antialiases) {
  Builder& builder = table.builder();
  const int64_t stored = table.length(1).value();
  const int64_t margin = antialiases ? 0 : 2;
  const Term sources = positions(builder, stored + 2 * margin) - static_cast<double>(margin);
  const Term step = static_cast<double>(stored) / table.size(rows);
  const Term centres = (positions(builder, rows, 1, 3).cast(DType::float32) + 0.5) * step - 0.5;
  const Term offsets = sources.cast(DType::float32) - centres;
  Term weights = antialiases ? cubic_kernel(offsets / max(step, 1.0), -0.5) : cubic_kernel(offsets, -0.75);
  if (antialiases) weights = weights / weights.reduce(Reduce::Kind::sum, 2);
  return weights.apply(MatMul{}, {table.gather(1, clamped(sources, 0.0, static_cast<double>(stored - 1)))});
}

void dinov2_like(Net& net, const char* prefix, int64_t usual_patch, int64_t registers, bool antialiases) {
  constexpr LayerNames kNames = {
      .qkv = {"attention.attention.query", "attention.attention.key", "attention.attention.value"},
      .output = "attention.output.dense"};
  const Settings& settings = net.settings;
  Transformer vit = read_transformer(net, settings.config(),
                                     {.names = kNames, .has_qkv_bias = settings.flag("qkv_bias", true)}, "gelu", 1e-6);
  vit.mlp.width =
      static_cast<int64_t>(static_cast<double>(vit.width) * std::min(settings.positive("mlp_ratio", 4), 1e3));
  const bool is_gated = settings.flag("use_swiglu_ffn");
  const Mlp gated = {.has_bias = true, .names = {.down = "weights_out", .fused = "weights_in"}};
  const int64_t patch = settings.size("patch_size", usual_patch, kLargestHead);
  const int64_t side = settings.size("image_size", kUsualImageSide, kLargestHead) / patch;
  net.find_prefix("embeddings.cls_token", {prefix});

  const Term pixels = image_input(net, settings.size("num_channels", 3));
  const Term grid = convolution(net / "embeddings.patch_embeddings.projection", channels_last(pixels), vit.width,
                                sliding(2, patch, patch));
  const Dim rows = grid.length(1);
  const Dim columns = grid.length(2);
  const Term table = stored_tensor(net / "embeddings.position_embeddings", {1, 1 + side * side, vit.width});
  Term places = resized_rows(table.narrow(1, 1, side * side).reshape({1, side, side * vit.width}), rows, antialiases);
  places = resized_rows(places.reshape({rows, side, vit.width}), columns, antialiases);
  const Term patches = (grid + places).reshape({grid.length(0), rows * columns, vit.width});
  std::vector<Term> tokens = {learned_tokens(net / "embeddings.cls_token", 1, patches) + table.narrow(1, 0, 1),
                              patches};
  if (registers > 0)
    tokens.insert(tokens.begin() + 1, learned_tokens(net / "embeddings.register_tokens", registers, patches));

  Term x = joined(1, tokens);
  for (const Module& layer : net.numbered("encoder.layer", vit.layers)) {
    const auto scale = [&](const char* name) { return net.constant(parameter(layer / name, vit.width)); };
    x = vit.output(layer, vit.mix(layer, layer_norm(layer / "norm1", x))) * scale("layer_scale1.lambda1") + x;
    const Term h = layer_norm(layer / "norm2", x);
    x = (is_gated ? fused_gated_mlp(layer / "mlp", h, gated) : vit.feed_forward(layer, h)) *
            scale("layer_scale2.lambda1") +
        x;
  }
  x = layer_norm(net / "layernorm", x);

  if (const Module classifier = net.as_stored("classifier"); gives_logits(classifier)) {
    const Term mean = x.narrow(1, 1 + registers, rows * columns).reduce(Reduce::Kind::mean, 1);
    net.builder.output("logits", stored_linear(classifier, joined(1, {x.at(1, 0), mean.at(1, 0)}), true).id());
  } else {
    net.builder.output("last_hidden_state", x.id());
    net.builder.output("pooler_output", x.at(1, 0).id());
  }
  refuse_unused_in(net, {"embeddings.", "encoder."});
}

}  // namespace

void dinov2(Net& net) {
  pass_over(net.settings.config(), {"apply_layernorm"});  // Only of a backbone's feature maps.
  dinov2_like(net, "dinov2.", 14, 0, /*antialiases=*/false);
}

void dinov2_with_registers(Net& net) {
  pass_over(net.settings.config(), {"apply_layernorm"});
  dinov2_like(net, "dinov2_with_registers.", 16, net.settings.count("num_register_tokens", 4, kMostLayers),
              /*antialiases=*/true);
}

}  // namespace nybble::families
