// timm's ResNet, Wide ResNet and ResNeXt, with the plain stem or the deep one. config.json has only a name for them, so
// the tensors tell the sizes.
#include "base/error.h"
#include "formats/companion_files.h"
#include "formats/text.h"
#include "import/blocks/images.h"
#include "import/channels_first.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

constexpr int kTimmStages = 4;

Term timm_conv(const Module& conv, const Module& norm, const Term& x, int64_t stride = 1) {
  const Shape& shape = conv.net().checkpoint.shape((conv / "weight").name());
  if (shape.size() != 4 || shape[1] < 1 || x.length(1).value() % shape[1] != 0)
    fail("'{}' is not a convolution of the {} channels before it. Download the model again.", conv.name(),
         x.length(1).value());
  conv.name_nodes();
  return conv_norm(conv, norm, x, shape[0], shape[2], stride, x.length(1).value() / shape[1]);
}

Term timm_pool(const Term& x, const Pool& pool) {
  return {x.builder(), add_channels_first(x.builder(), pool, {x.id()})};
}

Term timm_stem(Net& net, Term x) {
  if ((net / "conv1").has("weight")) return timm_conv(net / "conv1", net / "bn1", x, 2).apply(kRelu);
  x = timm_conv(net / "conv1.0", net / "conv1.1", x, 2).apply(kRelu);
  x = timm_conv(net / "conv1.3", net / "conv1.4", x).apply(kRelu);
  return timm_conv(net / "conv1.6", net / "bn1", x).apply(kRelu);
}

Term timm_shortcut(const Module& module, const Term& x, int64_t stride) {
  if ((module / "0").has("weight")) return timm_conv(module / "0", module / "1", x, stride);
  if (!(module / "1").has("weight")) return x;
  return timm_conv(module / "1", module / "2",
                   stride == 1 ? x : timm_pool(x, {Pool::Kind::average, sliding(2, 2, stride), /*round_up=*/true}));
}

Term timm_block(const Module& block, const Term& x, int64_t stride) {
  const bool is_bottleneck = (block / "conv3").has("weight");
  const Term shortcut = timm_shortcut(block / "downsample", x, stride);
  Term y = timm_conv(block / "conv1", block / "bn1", x, is_bottleneck ? 1 : stride).apply(kRelu);
  y = timm_conv(block / "conv2", block / "bn2", y, is_bottleneck ? stride : 1);
  if (is_bottleneck) y = timm_conv(block / "conv3", block / "bn3", y.apply(kRelu));
  return (y + shortcut).apply(kRelu);
}

// The tensors show the first of these, and the others count only in training.
void check_timm_arguments(const Json& arguments) {
  for (const auto& [key, value] : arguments.members()) {
    if (matches_any(key, std::array{"num_classes", "in_chans", "drop*_rate", "zero_init_last"})) continue;
    if (key != "global_pool" || value.as<std::string>() != "avg")
      fail("config.json has '{}' among its model_args, which is not supported. {}", printable(key), kExportRemedy);
  }
}

}  // namespace

void timm_resnet(Net& net) {
  const Json& config = net.settings.config();
  if (const std::optional<Json> arguments = config.find("model_args")) check_timm_arguments(*arguments);
  if (config.get_or<std::string>("global_pool", "avg") != "avg") config.at("global_pool").refuse("avg");
  net.find_prefix("bn1.weight", {"timm_model."});
  const std::string first = (net / ((net / "conv1").has("weight") ? "conv1.weight" : "conv1.0.weight")).name();
  const Shape& filters = net.checkpoint.shape(first);

  Term x = timm_stem(net, image_input(net, filters.size() == 4 ? filters[1] : 3));
  x = timm_pool(x, {Pool::Kind::max, sliding(2, 3, 2, 1)});
  for (int stage = 1; stage <= kTimmStages; ++stage) {
    const auto block = [&](int index) { return net / fmt::format("layer{}.{}", stage, index); };
    for (int index = 0; index == 0 || (block(index) / "conv1").has("weight"); ++index)
      x = timm_block(block(index), x, stage > 1 && index == 0 ? 2 : 1);
  }
  (net / "global_pool").name_nodes();
  const Term pooled =
      net.term(global_pool(net.builder, x.id(), Reduce::Kind::mean)).reshape({x.length(0), x.length(1)});

  if (gives_logits(net / "fc")) {
    net.builder.output("logits", stored_linear(net / "fc", pooled, true).id());
  } else {
    net.builder.output("last_hidden_state", x.id());
    net.builder.output("pooler_output", pooled.id());
  }
  refuse_unused_in(net, {"conv", "bn", "layer", "maxpool"});
}

}  // namespace nybble::families
