#include "import/blocks/recurrences.h"

#include <cmath>

#include "base/elements.h"

namespace nybble::families {
namespace {

// The logarithm of each head's decay for a step of 1. GGUF's converter has worked that out.
Term decay_rates(const Module& module, int64_t heads) {
  std::vector<float> rates = parameter(module / "A_log", heads);
  for (float& rate : rates) rate = module.net().is_gguf ? rate : -std::exp(rate);
  return module.net().constant(rates);
}

Term time_steps(const Module& module, const Term& x) {
  return (x + module.net().constant(parameter(module / "dt_bias", width_of(x)))).apply(Function::softplus);
}

// Some of the channels of a convolution's result, activated, as heads.
Term activated_heads(const Term& convolved, int64_t first, int64_t width, int64_t size) {
  return split_heads(convolved.narrow(1, first, width).apply(Function::silu), size);
}

// Each head, scaled to this length.
Term with_length(Net& net, const Term& heads, double length) {
  constexpr double kLeastSquare = 1e-6;
  const auto size = static_cast<double>(width_of(heads));
  const Term scales = net.constant(std::vector(width_of(heads), static_cast<float>(length / std::sqrt(size))));
  return rms_norm(heads, static_cast<float>(kLeastSquare / size), scales);
}

// Two layers of one input, which a GGUF file may hold as one matrix.
std::array<Term, 2> project_pair(const Module& module, const std::string& first, const std::string& second,
                                 const Term& x, std::array<Linear, 2> layers) {
  const Module fused = module / ("in_proj_" + first + "_" + second);
  if (!fused.has("weight"))
    return {linear(module / ("in_proj_" + first), x, layers[0]), linear(module / ("in_proj_" + second), x, layers[1])};
  layers[0].stored_outputs = layers[1].stored_outputs = layers[0].outputs + layers[1].outputs;
  layers[1].first_output = layers[0].outputs;
  return {linear(fused, x, layers[0]), linear(fused, x, layers[1])};
}

// transformers writes infinity as an object.
Elementwise time_step_limit(const Json& config) {
  const std::optional<Json> limit = config.find("time_step_limit");
  if (!limit) return kNoActivation;
  const std::vector<Json> ends = limit->items();
  if (ends.size() != 2) limit->refuse("two numbers");
  return {Function::clamp, static_cast<float>(ends[0].as<double>()),
          ends[1].is_number() ? static_cast<float>(ends[1].as<double>()) : kInfinity};
}

}  // namespace

Term short_conv(Decoder& decoder, const Module& module, const Term& x, int64_t taps, bool has_bias) {
  Net& net = module.net();
  const int64_t channels = width_of(x);
  const Shape stored = net.is_gguf ? Shape{channels, taps} : Shape{channels, 1, taps};
  const Tensor filters = net.checkpoint.floats(module.name() + ".weight", stored).to(DType::float32);
  module.name_nodes();
  const ValueId by_tap = net.constant(filters.reshaped({channels, taps})).transpose({1, 0}).id();
  const ValueId bias = module.expects("bias", has_bias)
                           ? net.constant(parameter(net.as_stored(module.name() + ".bias"), channels)).id()
                           : kAbsent;
  return decoder.carry_state(CachedConv{}, {x.id(), by_tap, bias});
}

Term gated_delta_net(Decoder& decoder, const DecoderLayer& layer, const Term& x, const RecurrentSizes& sizes) {
  Net& net = layer.net();
  const Module module = layer / "linear_attn";
  const auto [qkv, gates] = project_pair(
      module, "qkv", "z", x, {{{sizes.convolved_width(), false}, {sizes.value_width(), false, {Function::silu}}}});
  // An error in a decay compounds along the text, and these two layers are tiny.
  const Linear of_steps = {.outputs = sizes.heads, .has_bias = false, .stays_as_stored = true};
  Linear of_strengths = of_steps;
  of_strengths.activation = {Function::sigmoid};
  const auto [strengths, steps] = project_pair(module, "b", "a", x, {of_strengths, of_steps});
  const Term decays = (time_steps(module, steps) * decay_rates(module, sizes.heads)).apply(Function::exp);

  const Term convolved = short_conv(decoder, module / "conv1d", qkv, sizes.taps, false);
  const int64_t width = sizes.key_width();
  const Term queries =
      with_length(net, activated_heads(convolved, 0, width, sizes.key_size), 1 / std::sqrt(sizes.key_size));
  const Term keys = with_length(net, activated_heads(convolved, width, width, sizes.key_size), 1);
  const Term values = activated_heads(convolved, 2 * width, sizes.value_width(), sizes.value_size);
  module.name_nodes();
  const Term recalled = decoder.carry_state(Recurrence{.has_delta_rule = true, .tiles_heads = net.is_gguf},
                                            {queries.id(), keys.id(), values.id(), decays.id(), strengths.id()});

  const Term scales = net.constant(parameter(net.as_stored((module / "norm").name() + ".weight"), sizes.value_size));
  Term y = decoder.skip(layer, join_heads(rms_norm(recalled, net.epsilon, scales)) * gates);
  const Module output = module / "out_proj";
  if (net.rotations.groups_value_heads && net.rotations.tensors.contains(output.name() + ".weight")) {
    const Dims tiled = {y.length(0), sizes.heads / sizes.key_heads, sizes.key_heads, sizes.value_size};
    y = y.reshape(tiled).transpose({0, 2, 1, 3}).reshape(y.shape());
  }
  return linear(output, y, {width_of(x), false});
}

Term mamba2(Decoder& decoder, const DecoderLayer& layer, const Term& x, const Mamba2& mamba) {
  Net& net = layer.net();
  const Module module = layer / mamba.module;
  const RecurrentSizes& sizes = mamba.sizes;
  const int64_t width = sizes.value_width();
  const int64_t all_outputs = width + sizes.convolved_width() + sizes.heads;
  const auto project = [&](int64_t first, int64_t outputs, const Elementwise& activation) {
    return linear(module / "in_proj", x, {outputs, mamba.has_bias, activation, {}, all_outputs, first});
  };
  const Term gates = project(0, width, {Function::silu});
  const Term inputs = project(width, sizes.convolved_width(), kNoActivation);
  const Term steps = time_steps(module, project(all_outputs - sizes.heads, sizes.heads, kNoActivation))
                         .apply(time_step_limit(net.settings.config()));
  const Term decays = (steps * decay_rates(module, sizes.heads)).apply(Function::exp);

  const Term convolved = short_conv(decoder, module / "conv1d", inputs, sizes.taps, mamba.has_conv_bias);
  const Term values = activated_heads(convolved, 0, width, sizes.value_size);
  const Term keys = activated_heads(convolved, width, sizes.key_width(), sizes.key_size);
  const Term queries = activated_heads(convolved, width + sizes.key_width(), sizes.key_width(), sizes.key_size);
  module.name_nodes();
  const Term recalled =
      decoder.carry_state(Recurrence{}, {queries.id(), keys.id(), values.id(), decays.id(), steps.id()});

  const Term passed = values * net.constant(parameter(module / "D", sizes.heads)).with_axis(1);
  const Term gated = decoder.skip(layer, join_heads(recalled + passed) * gates);
  const Term scales = net.constant(parameter(net.as_stored((module / "norm").name() + ".weight"), width));
  const Term normed = join_heads(rms_norm(split_heads(gated, width / sizes.key_heads), net.epsilon)) * scales;
  return linear(module / "out_proj", normed, {width_of(x), mamba.has_bias});
}

}  // namespace nybble::families
