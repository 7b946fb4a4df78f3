#include <set>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "import/architectures.h"
#include "import/blocks.h"

namespace nybble {
namespace {

constexpr int64_t kUsualImageSide = 224;
constexpr int64_t kBottleneckReduction = 4;

Window square_window(int64_t kernel, int64_t stride) {
  return {{kernel, kernel}, {stride, stride}, {1, 1}, Dims(2, kernel / 2), Dims(2, kernel / 2)};
}

class ResNet {
 public:
  ResNet(Builder& builder, const Json& config, const TensorCatalog& weights)
      : builder_(builder),
        config_(config),
        weights_(weights),
        activation_(activation_named(config.get_or<std::string>("hidden_act", "relu"))),
        prefix_(weights.find("embedder.embedder.convolution.weight") ? "" : "resnet.") {}

  void build() {
    const Dims image = {builder_.new_length("batch", 1), config_.get_or<int64_t>("num_channels", 3),
                        builder_.new_length("height", kUsualImageSide), builder_.new_length("width", kUsualImageSide)};
    ValueId x = builder_.input("pixel_values", {DType::float32, image});
    x = builder_.add(activation_, {conv_norm(prefix_ + "embedder.embedder", x,
                                             config_.get_or<int64_t>("embedding_size", 64), 7, 2)});
    builder_.name_nodes(prefix_ + "embedder.pooler");
    x = encoder(add_channels_first(builder_, Pool{Pool::Kind::max, square_window(3, 2)}, {x}));

    builder_.name_nodes(prefix_ + "pooler");
    const ValueId pooled = global_pool(builder_, x, Reduce::Kind::mean);
    if (prefix_.empty()) {
      builder_.output("last_hidden_state", x);
      builder_.output("pooler_output", pooled);
    } else {
      builder_.output("logits", classifier(builder_.reshape(pooled, {image[0], channels(x)})));
    }
    refuse_unused();
  }

 private:
  int64_t channels(ValueId x) const { return builder_.shape(x)[1].value(); }

  void refuse_unused() const {
    for (const auto& [name, tensor] : weights_.entries()) {
      const bool is_inside = name.starts_with(prefix_ + "embedder.") || name.starts_with(prefix_ + "encoder.");
      if (!is_inside || tensor->is_saved || used_.contains(name) || name.ends_with(".num_batches_tracked")) continue;
      fail("the tensor '{}' has no place in the model that config.json describes. {}", printable(name), kExportRemedy);
    }
  }

  std::shared_ptr<SourceTensor> stored(const std::string& name) const {
    std::shared_ptr<SourceTensor> found = weights_.find(name);
    if (!found) fail("the checkpoint has no tensor '{}', which config.json calls for. {}", name, kMismatchRemedy);
    return found;
  }

  ValueId parameter(const std::string& name, const Shape& shape) {
    const std::shared_ptr<SourceTensor> tensor = stored(name);
    if (tensor->shape != shape || !is_float(tensor->dtype)) {
      fail("the tensor '{}' is {} {}, but config.json calls for floats of shape {}. {}", name, name_of(tensor->dtype),
           shape_text(tensor->shape), shape_text(shape), kMismatchRemedy);
    }
    used_.insert(name);
    return builder_.cast(builder_.graph().add_source(tensor), DType::float32);
  }

  ValueId conv_norm(const std::string& name, ValueId x, int64_t outputs, int64_t kernel, int64_t stride) {
    builder_.name_nodes(name);
    const ValueId weights = parameter(name + ".convolution.weight", {outputs, channels(x), kernel, kernel});
    const auto statistic = [&](const char* field) { return parameter(name + ".normalization." + field, {outputs}); };
    return batch_norm(
        builder_, add_channels_first(builder_, Conv{square_window(kernel, stride)}, {x, weights}),
        {statistic("weight"), statistic("bias"), statistic("running_mean"), statistic("running_var"), 1e-5f});
  }

  // transformers uses ReLU inside a block whatever hidden_act says.
  ValueId block(const std::string& name, ValueId x, int64_t outputs, int64_t stride) {
    const bool reshapes = channels(x) != outputs || stride != 1;
    const ValueId shortcut = reshapes ? conv_norm(name + ".shortcut", x, outputs, 1, stride) : x;
    const auto layer_type = config_.get_or<std::string>("layer_type", "bottleneck");
    if (layer_type == "basic") {
      x = builder_.add(kRelu, {conv_norm(name + ".layer.0", x, outputs, 3, stride)});
      x = conv_norm(name + ".layer.1", x, outputs, 3, 1);
    } else if (layer_type == "bottleneck") {
      const bool strides_first = config_.get_or("downsample_in_bottleneck", false);
      x = builder_.add(
          kRelu, {conv_norm(name + ".layer.0", x, outputs / kBottleneckReduction, 1, strides_first ? stride : 1)});
      x = builder_.add(
          kRelu, {conv_norm(name + ".layer.1", x, outputs / kBottleneckReduction, 3, strides_first ? 1 : stride)});
      x = conv_norm(name + ".layer.2", x, outputs, 1, 1);
    } else {
      config_.at("layer_type").refuse("basic or bottleneck");
    }
    return builder_.add(activation_, {builder_.apply(Function::add, {x, shortcut})});
  }

  ValueId encoder(ValueId x) {
    const auto depths = config_.get_or<std::vector<int64_t>>("depths", {3, 4, 6, 3});
    const auto widths = config_.get_or<std::vector<int64_t>>("hidden_sizes", {256, 512, 1024, 2048});
    if (depths.size() != widths.size())
      fail("config.json has {} depths but {} hidden_sizes. Download it again.", depths.size(), widths.size());
    for (size_t stage = 0; stage < depths.size(); ++stage) {
      const bool downsamples = stage > 0 || config_.get_or("downsample_in_first_stage", false);
      for (int64_t layer = 0; layer < depths[stage]; ++layer) {
        x = block(fmt::format("{}encoder.stages.{}.layers.{}", prefix_, stage, layer), x, widths[stage],
                  downsamples && layer == 0 ? 2 : 1);
      }
    }
    return x;
  }

  ValueId classifier(ValueId features) {
    builder_.name_nodes("classifier");
    const int64_t classes = element_count(stored("classifier.1.bias")->shape);
    return builder_.add(Conv{}, {features, parameter("classifier.1.weight", {classes, channels(features)}),
                                 parameter("classifier.1.bias", {classes})});
  }

  Builder& builder_;
  const Json& config_;
  const TensorCatalog& weights_;
  Elementwise activation_;
  std::string prefix_;  // A model with a classifier keeps the rest under "resnet.".
  std::set<std::string> used_;
};

}  // namespace

void build_resnet(Builder& builder, const Json& config, const TensorCatalog& weights) {
  ResNet(builder, config, weights).build();
}

}  // namespace nybble
