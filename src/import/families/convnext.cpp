// ConvNeXt scales each residual branch. Its second version normalises each channel's response instead.
#include "base/error.h"
#include "import/blocks/images.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

constexpr int64_t kConvNextExpansion = 4;

Term response_norm(const Module& module, const Term& x) {
  Net& net = module.net();
  module.name_nodes();
  const Term strengths = (x * x).reduce(Reduce::Kind::sum, 1, 2).apply(Function::sqrt);
  const Term shares = strengths / (strengths.reduce(Reduce::Kind::mean, 3) + 1e-6);
  return x * (shares * net.constant(parameter(module / "weight", width_of(x))) + 1.0) +
         net.constant(parameter(module / "bias", width_of(x)));
}

Term convnext_block(const Module& block, const Term& x, const Elementwise& activation) {
  const int64_t width = width_of(x);
  Term y = layer_norm(block / "layernorm", convolution(block / "dwconv", x, width, sliding(2, 7, 1, 3), true, width));
  y = linear(block / "pwconv1", y, {kConvNextExpansion * width, true, activation});
  if ((block / "grn").has("weight")) y = response_norm(block / "grn", y);
  y = linear(block / "pwconv2", y, {width});
  if (const Module scale = block / "layer_scale_parameter"; scale.is_tensor())
    y = y * block.net().constant(parameter(scale, width));
  return y + x;
}

}  // namespace

void convnext(Net& net) {
  const Settings& settings = net.settings;
  const auto depths = settings.config().get_or<std::vector<int64_t>>("depths", {3, 3, 9, 3});
  const auto widths = settings.config().get_or<std::vector<int64_t>>("hidden_sizes", {96, 192, 384, 768});
  if (depths.empty() || depths.size() != widths.size())
    fail("config.json has {} depths but {} hidden_sizes. Download it again.", depths.size(), widths.size());
  const Elementwise activation = settings.activation("hidden_act", "gelu", kExportRemedy);
  const int64_t patch = settings.size("patch_size", 4);
  net.find_prefix("embeddings.patch_embeddings.weight", {"convnext.", "convnextv2."});

  net.epsilon = 1e-6f;  // The setting is only of the last norm.
  Term x = channels_last(image_input(net, settings.size("num_channels", 3)));
  x = layer_norm(net / "embeddings.layernorm",
                 convolution(net / "embeddings.patch_embeddings", x, widths[0], sliding(2, patch, patch)));
  for (size_t index = 0; index < depths.size(); ++index) {
    const Module stage = net / "encoder.stages" / std::to_string(index);
    if (index > 0)
      x = convolution(stage / "downsampling_layer.1", layer_norm(stage / "downsampling_layer.0", x), widths[index],
                      sliding(2, 2, 2));
    for (int64_t block = 0; block < depths[index]; ++block)
      x = convnext_block(stage / "layers" / std::to_string(block), x, activation);
  }
  net.epsilon = static_cast<float>(settings.amount("layer_norm_eps", 1e-12));
  const Term pooled =
      layer_norm(net / "layernorm", x.reduce(Reduce::Kind::mean, 1, 2).reshape({x.length(0), width_of(x)}));

  if (const Module classifier = net.as_stored("classifier"); gives_logits(classifier)) {
    net.builder.output("logits", stored_linear(classifier, pooled, true).id());
  } else {
    net.builder.output("last_hidden_state", channels_first(x).id());
    net.builder.output("pooler_output", pooled.id());
  }
  refuse_unused_in(net, {"embeddings.", "encoder."});
}

}  // namespace nybble::families
