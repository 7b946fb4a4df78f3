// wav2vec 2.0 and HuBERT: input_values [batch, samples] to the logits of CTC, or else to the last hidden state.
#include "base/error.h"
#include "import/blocks/images.h"
#include "import/blocks/transformer.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

constexpr int64_t kUsualSamples = 160'000;
constexpr float kFeatureEpsilon = 1e-5f;

Term norm_over_time(const Module& module, const Term& x) {
  Net& net = module.net();
  module.name_nodes();
  const Term centred = x - x.reduce(Reduce::Kind::mean, 1);
  const Term deviation = ((centred * centred).reduce(Reduce::Kind::mean, 1) + kFeatureEpsilon).apply(Function::sqrt);
  return centred * (net.constant(parameter(module / "weight", width_of(x))) / deviation) +
         net.constant(parameter(module / "bias", width_of(x)));
}

Term sound_features(Net& net, Term x) {
  const Json& config = net.settings.config();
  const auto widths = config.get_or<std::vector<int64_t>>("conv_dim", std::vector<int64_t>(7, 512));
  const auto kernels = config.get_or<std::vector<int64_t>>("conv_kernel", {10, 3, 3, 3, 3, 2, 2});
  const auto strides = config.get_or<std::vector<int64_t>>("conv_stride", {5, 2, 2, 2, 2, 2, 2});
  if (widths.size() != kernels.size() || widths.size() != strides.size())
    fail("the conv_dim, conv_kernel and conv_stride of config.json differ in length. Download it again.");
  const auto norm = config.get_or<std::string>("feat_extract_norm", "group");
  if (norm != "group" && norm != "layer") config.at("feat_extract_norm").refuse("group or layer");
  const Elementwise activation = net.settings.activation("feat_extract_activation", "gelu", kExportRemedy);
  const bool has_bias = net.settings.flag("conv_bias");
  net.epsilon = kFeatureEpsilon;
  for (size_t index = 0; index < widths.size(); ++index) {
    const Module layer = net / "feature_extractor.conv_layers" / std::to_string(index);
    x = convolution(layer / "conv", x, widths[index], sliding(1, kernels[index], strides[index]), has_bias);
    if (norm == "layer") x = layer_norm(layer / "layer_norm", x);
    if (norm == "group" && index == 0) x = norm_over_time(layer / "layer_norm", x);
    x = x.apply(activation);
  }
  return x;
}

// Each tap's weights are stored as a direction and a length. Their product gets a name, under which it is saved.
Term normalised_weights(const Module& conv, const Shape& shape) {
  Net& net = conv.net();
  const Module product = conv / "weight";
  if (product.is_tensor()) return stored_tensor(product, shape);
  const bool is_old = conv.has("weight_g");
  const Term directions = stored_tensor(conv / (is_old ? "weight_v" : "parametrizations.weight.original1"), shape);
  const Term lengths =
      stored_tensor(conv / (is_old ? "weight_g" : "parametrizations.weight.original0"), {1, 1, shape.back()});
  const Term weights =
      directions * (lengths / (directions * directions).reduce(Reduce::Kind::sum, 0, 2).apply(Function::sqrt));
  net.builder.graph().values[weights.id()].source =
      net.model.tensors.add({.name = product.name(), .shape = shape, .is_computed = true});
  net.checkpoint.pass_over(product.name());
  return weights;
}

Term convolved_positions(const Module& conv, const Term& x) {
  const Settings& settings = conv.net().settings;
  const int64_t width = width_of(x);
  const int64_t taps = settings.size("num_conv_pos_embeddings", 128);
  const int64_t groups = settings.size("num_conv_pos_embedding_groups", 16);
  conv.name_nodes();
  const Term weights = normalised_weights(conv, {width, width / groups, taps});
  Window window = sliding(1, taps, 1, taps / 2);
  window.after = {(taps - 1) / 2};
  return x.apply(Conv{window, groups}, {weights, stored_tensor(conv / "bias", {width})})
      .apply(settings.activation("feat_extract_activation", "gelu", kExportRemedy));
}

}  // namespace

void wav2vec2(Net& net) {
  constexpr LayerNames kNames = {"layer_norm",
                                 {"attention.q_proj", "attention.k_proj", "attention.v_proj"},
                                 "attention.out_proj",
                                 "final_layer_norm",
                                 "feed_forward.intermediate_dense",
                                 "feed_forward.output_dense"};
  const Settings& settings = net.settings;
  refuse_flag(settings.config(), "add_adapter", kExportRemedy);
  pass_over(settings.config(), {"contrastive_logits_temperature"});
  const bool is_pre_norm = settings.flag("do_stable_layer_norm");
  net.find_prefix("encoder.layer_norm.weight", {"wav2vec2.", "hubert."});

  const Dims shape = {net.builder.new_length("batch", 1), net.builder.new_length("samples", kUsualSamples)};
  Term x = sound_features(net, net.term(net.builder.input("input_values", {DType::float32, shape})).with_axis(2));
  const Transformer encoder = read_transformer(net, settings.config(), {.names = kNames}, "gelu", 1e-5);
  if (settings.flag("feat_proj_layer_norm", true)) x = layer_norm(net / "feature_projection.layer_norm", x);
  x = linear(net / "feature_projection.projection", x, {encoder.width});
  x = convolved_positions(net / "encoder.pos_conv_embed.conv", x) + x;
  if (!is_pre_norm) x = layer_norm(net / "encoder.layer_norm", x);
  for (const Module& layer : net.numbered("encoder.layers", encoder.layers))
    x = is_pre_norm ? encoder.pre_norm_layer(layer, x) : encoder.post_norm_layer(layer, x);
  if (is_pre_norm) x = layer_norm(net / "encoder.layer_norm", x);

  const Module head = net.as_stored("lm_head");
  net.builder.output(head.has("weight") ? "logits" : "last_hidden_state",
                     (head.has("weight") ? stored_linear(head, x, true) : x).id());
  refuse_unused_in(net, {"feature_", "encoder."});
}

}  // namespace nybble::families
