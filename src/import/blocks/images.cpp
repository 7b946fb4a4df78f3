#include "import/blocks/images.h"

#include <algorithm>

#include "import/channels_first.h"

namespace nybble::families {

Term image_input(Net& net, int64_t channels, int64_t side) {
  Builder& builder = net.builder;
  const auto edge = [&](const char* name) { return side != 0 ? Dim(side) : builder.new_length(name, kUsualImageSide); };
  const Dims shape = {builder.new_length("batch", 1), channels, edge("height"), edge("width")};
  return net.term(builder.input("pixel_values", {DType::float32, shape}));
}

Window sliding(size_t axes, int64_t kernel, int64_t stride, int64_t padding) {
  return {Shape(axes, kernel), Shape(axes, stride), Shape(axes, 1), Dims(axes, padding), Dims(axes, padding)};
}

Term convolution(const Module& module, const Term& x, int64_t outputs, const Window& window, bool has_bias,
                 int64_t groups) {
  module.name_nodes();
  Shape shape = {outputs, width_of(x) / groups};
  shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
  std::vector<Term> parameters = {stored_tensor(module / "weight", shape)};
  if (has_bias) parameters.push_back(stored_tensor(module / "bias", {outputs}));
  return x.apply(Conv{window, groups}, parameters);
}

Term conv_norm(const Module& conv, const Module& norm, const Term& x, int64_t outputs, int64_t kernel, int64_t stride,
               int64_t groups) {
  Builder& builder = x.builder();
  const Term weights = stored_tensor(conv / "weight", {outputs, x.length(1).value() / groups, kernel, kernel});
  const ValueId y =
      add_channels_first(builder, Conv{sliding(2, kernel, stride, kernel / 2), groups}, {x.id(), weights.id()});
  const auto statistic = [&](const char* field) { return stored_tensor(norm / field, {outputs}).id(); };
  return {builder, batch_norm(builder, y,
                              {statistic("weight"), statistic("bias"), statistic("running_mean"),
                               statistic("running_var"), 1e-5f})};
}

Term embed_patches(const Module& module, const Term& pixels, int64_t width, int64_t patch, bool has_bias) {
  const Term grid = convolution(module, channels_last(pixels), width, sliding(2, patch, patch), has_bias);
  return grid.reshape({grid.length(0), grid.length(1) * grid.length(2), width});
}

Term learned_tokens(const Module& tensor, int64_t count, const Term& x) {
  const int64_t width = width_of(x);
  return tensor.net()
      .constant(parameter(tensor, count * width))
      .reshape({1, count, width})
      .expand({x.length(0), count, width});
}

bool gives_logits(const Module& classifier) { return classifier.has("weight") && !classifier.net().is_headless(); }

void refuse_unused_in(const Net& net, std::initializer_list<std::string_view> modules) {
  const bool is_saved = net.checkpoint.is_saved();
  const auto is_harmless = [&](std::string_view name) {
    const auto is_inside = [&](std::string_view module) {
      return name.starts_with(net.prefix() + std::string(module));
    };
    return is_saved || std::ranges::none_of(modules, is_inside) || name.ends_with(".num_batches_tracked") ||
           name.ends_with("position_ids") || name.ends_with("mask_token");
  };
  net.checkpoint.refuse_unused(is_harmless, kExportRemedy);
}

}  // namespace nybble::families
