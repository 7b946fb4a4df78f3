// ResNet. Its inputs and outputs have transformers' names, and are channels-first.
#include "base/error.h"
#include "import/channels_first.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

constexpr int64_t kUsualImageSide = 224;
constexpr int64_t kBottleneckReduction = 4;

Window square_window(int64_t kernel, int64_t stride) {
  return {{kernel, kernel}, {stride, stride}, {1, 1}, Dims(2, kernel / 2), Dims(2, kernel / 2)};
}

int64_t channels_of(const Term& x) { return x.length(1).value(); }

ValueId stored_constant(const Module& module, const Shape& shape) {
  Net& net = module.net();
  return net.builder.cast(net.builder.graph().add_source(net.checkpoint.take(module.name(), shape)), DType::float32);
}

Term conv_norm(const Module& module, const Term& x, int64_t outputs, int64_t kernel, int64_t stride) {
  Builder& builder = x.builder();
  module.name_nodes();
  const ValueId weights = stored_constant(module / "convolution.weight", {outputs, channels_of(x), kernel, kernel});
  const ValueId y = add_channels_first(builder, Conv{square_window(kernel, stride)}, {x.id(), weights});
  const auto statistic = [&](const char* field) {
    return stored_constant(module / "normalization" / field, {outputs});
  };
  return {builder, batch_norm(builder, y,
                              {statistic("weight"), statistic("bias"), statistic("running_mean"),
                               statistic("running_var"), 1e-5f})};
}

// transformers uses ReLU inside a block whatever hidden_act says.
Term residual_branch(const Module& layers, Term x, int64_t outputs, int64_t stride) {
  const Json& config = layers.net().settings.config();
  const auto layer_type = config.get_or<std::string>("layer_type", "bottleneck");
  if (layer_type == "basic")
    return conv_norm(layers / "1", conv_norm(layers / "0", x, outputs, 3, stride).apply(kRelu), outputs, 3, 1);
  if (layer_type != "bottleneck") config.at("layer_type").refuse("basic or bottleneck");
  const bool strides_first = config.get_or("downsample_in_bottleneck", false);
  x = conv_norm(layers / "0", x, outputs / kBottleneckReduction, 1, strides_first ? stride : 1).apply(kRelu);
  x = conv_norm(layers / "1", x, outputs / kBottleneckReduction, 3, strides_first ? 1 : stride).apply(kRelu);
  return conv_norm(layers / "2", x, outputs, 1, 1);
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
      const Term shortcut = reshapes ? conv_norm(block / "shortcut", x, widths[stage], 1, stride) : x;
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
  const Dims image = {builder.new_length("batch", 1), config.get_or<int64_t>("num_channels", 3),
                      builder.new_length("height", kUsualImageSide), builder.new_length("width", kUsualImageSide)};

  Term x = net.term(builder.input("pixel_values", {DType::float32, image}));
  x = conv_norm(net / "embedder.embedder", x, config.get_or<int64_t>("embedding_size", 64), 7, 2).apply(activation);
  (net / "embedder.pooler").name_nodes();
  x = stages(net, net.term(add_channels_first(builder, Pool{Pool::Kind::max, square_window(3, 2)}, {x.id()})),
             activation);
  (net / "pooler").name_nodes();
  const Term pooled = net.term(global_pool(builder, x.id(), Reduce::Kind::mean));

  if (net.prefix().empty()) {
    builder.output("last_hidden_state", x.id());
    builder.output("pooler_output", pooled.id());
  } else {
    const Module classifier = net.as_stored("classifier.1");
    const int64_t classes = classifier.rows();
    const ValueId features = pooled.reshape({image[0], channels_of(x)}).id();
    builder.name_nodes("classifier");
    builder.output("logits",
                   builder.add(Conv{}, {features, stored_constant(classifier / "weight", {classes, channels_of(x)}),
                                        stored_constant(classifier / "bias", {classes})}));
  }
  const bool is_saved = net.checkpoint.is_saved();
  const auto is_harmless = [&](std::string_view name) {
    const bool is_inside = name.starts_with(net.prefix() + "embedder.") || name.starts_with(net.prefix() + "encoder.");
    return !is_inside || is_saved || name.ends_with(".num_batches_tracked");
  };
  net.checkpoint.refuse_unused(is_harmless, kExportRemedy);
}

}  // namespace nybble::families
