// ResNet, as transformers stores it.
#include "base/error.h"
#include "import/blocks/images.h"
#include "import/channels_first.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

constexpr int64_t kBottleneckReduction = 4;

int64_t channels_of(const Term& x) { return x.length(1).value(); }

Term conv_layer(const Module& module, const Term& x, int64_t outputs, int64_t kernel, int64_t stride) {
  module.name_nodes();
  return conv_norm(module / "convolution", module / "normalization", x, outputs, kernel, stride);
}

// transformers uses ReLU inside a block whatever hidden_act says.
Term residual_branch(const Module& layers, Term x, int64_t outputs, int64_t stride) {
  const Json& config = layers.net().settings.config();
  const auto layer_type = config.get_or<std::string>("layer_type", "bottleneck");
  if (layer_type == "basic")
    return conv_layer(layers / "1", conv_layer(layers / "0", x, outputs, 3, stride).apply(kRelu), outputs, 3, 1);
  if (layer_type != "bottleneck") config.at("layer_type").refuse("basic or bottleneck");
  const bool strides_first = config.get_or("downsample_in_bottleneck", false);
  x = conv_layer(layers / "0", x, outputs / kBottleneckReduction, 1, strides_first ? stride : 1).apply(kRelu);
  x = conv_layer(layers / "1", x, outputs / kBottleneckReduction, 3, strides_first ? 1 : stride).apply(kRelu);
  return conv_layer(layers / "2", x, outputs, 1, 1);
}

Term stages(Net& net, Term x, const Elementwise& activation) {
  const Json& config = net.settings.config();
  const auto depths = config.get_or<std::vector<int64_t>>("depths", {3, 4, 6, 3});
  const auto widths = config.get_or<std::vector<int64_t>>("hidden_sizes", {256, 512, 1024, 2048});
  if (depths.size() != widths.size())
    fail("config.json has {} depths but {} hidden_sizes. Download it again.", depths.size(), widths.size());
  for (size_t stage = 0; stage < depths.size(); ++stage) {
    const bool downsamples = stage > 0 || config.get_or("downsample_in_first_stage", false);
    for (int64_t index = 0; index < depths[stage]; ++index) {
      const Module block = net / fmt::format("encoder.stages.{}.layers.{}", stage, index);
      const int64_t stride = downsamples && index == 0 ? 2 : 1;
      const bool reshapes = channels_of(x) != widths[stage] || stride != 1;
      const Term shortcut = reshapes ? conv_layer(block / "shortcut", x, widths[stage], 1, stride) : x;
      x = (residual_branch(block / "layer", x, widths[stage], stride) + shortcut).apply(activation);
    }
  }
  return x;
}

}  // namespace

void resnet(Net& net) {
  Builder& builder = net.builder;
  const Json& config = net.settings.config();
  const Elementwise activation = net.settings.activation("hidden_act", "relu", kExportRemedy);
  net.find_prefix("embedder.embedder.convolution.weight", {"resnet."});

  Term x = image_input(net, config.get_or<int64_t>("num_channels", 3));
  x = conv_layer(net / "embedder.embedder", x, config.get_or<int64_t>("embedding_size", 64), 7, 2).apply(activation);
  (net / "embedder.pooler").name_nodes();
  x = stages(net, net.term(add_channels_first(builder, Pool{Pool::Kind::max, sliding(2, 3, 2, 1)}, {x.id()})),
             activation);
  (net / "pooler").name_nodes();
  const Term pooled = net.term(global_pool(builder, x.id(), Reduce::Kind::mean));

  if (net.prefix().empty() || net.is_headless()) {
    builder.output("last_hidden_state", x.id());
    builder.output("pooler_output", pooled.id());
  } else {
    const Module classifier = net.as_stored("classifier.1");
    const int64_t classes = classifier.rows();
    const Term features = pooled.reshape({x.length(0), channels_of(x)});
    builder.name_nodes("classifier");
    builder.output("logits", features
                                 .apply(Conv{}, {stored_tensor(classifier / "weight", {classes, channels_of(x)}),
                                                 stored_tensor(classifier / "bias", {classes})})
                                 .id());
  }
  refuse_unused_in(net, {"embedder.", "encoder."});
}

}  // namespace nybble::families
