#include "import/blocks/layers.h"

#include "base/elements.h"
#include "base/error.h"

namespace nybble::families {
namespace {

int64_t width_of(const Term& x) { return x.shape().back().value(); }

std::vector<float> read_vector(const Module& module, const char* tensor, int64_t size) {
  return to_vector<float>(module.net().checkpoint.floats(module.name() + tensor, {size}));
}

ValueId vector_constant(Net& net, const std::vector<float>& values) {
  return net.builder.constant(Tensor::from(values, {std::ssize(values)}));
}

Term add_norm(const Module& module, const Term& x, bool is_rms, float gain) {
  Net& net = module.net();
  const bool has_tensorflow_names = module.has("gamma");
  const auto parameter = [&](const char* tensor, float offset) {
    std::vector<float> values = read_vector(module, tensor, width_of(x));
    for (float& value : values) value = (value + offset) * gain;
    return vector_constant(net, values);
  };
  module.name_nodes();
  const ValueId scale = parameter(has_tensorflow_names ? ".gamma" : ".weight", net.conventions().norm_offset);
  const ValueId bias = is_rms ? kAbsent : parameter(has_tensorflow_names ? ".beta" : ".bias", 0);
  return net.term(net.builder.add(Norm{.rms = is_rms, .epsilon = net.epsilon}, {x.id(), scale, bias}));
}

}  // namespace

Term linear(const Module& module, const Term& x, const Linear& layer) {
  Net& net = module.net();
  const std::string name = module.name();
  const int64_t channels = width_of(x);
  const int64_t end = layer.first_output + layer.outputs;
  const bool is_whole = layer.outputs == layer.stored_outputs;
  net.builder.name_nodes(is_whole ? name : fmt::format("{}[{}:{}]", name, layer.first_output, end));
  Weights matrix = net.checkpoint.matrix(name + ".weight", layer.stored_outputs, channels,
                                         net.conventions().is_transposed, layer.first_output, layer.outputs);

  std::vector<ValueId> inputs(Conv::kInputCount, kAbsent);
  const Shape order = net.checkpoint.input_order(name + ".weight");
  inputs[Conv::kX] = order.empty() ? x.id() : net.builder.transform_input(x.id(), Permutation{order});
  inputs[Conv::kWeights] = net.builder.graph().add_weights(std::move(matrix), {layer.outputs, channels});
  if (module.expects("bias", layer.has_bias)) {
    const std::vector<float> bias = read_vector(module, ".bias", layer.stored_outputs);
    inputs[Conv::kBias] = vector_constant(net, {bias.begin() + layer.first_output, bias.begin() + end});
  }
  if (layer.gate) inputs[Conv::kGate] = layer.gate->id();
  return net.term(net.builder.add(Conv{.activation = layer.activation}, std::move(inputs)));
}

Term rms_norm(const Module& module, const Term& x, float gain) { return add_norm(module, x, true, gain); }
Term layer_norm(const Module& module, const Term& x) { return add_norm(module, x, false, 1); }

ValueId table_weights(const Module& module, int64_t rows, int64_t columns) {
  Net& net = module.net();
  const std::string tensor = module.name() + ".weight";
  if (!net.checkpoint.input_order(tensor).empty()) {
    fail("the module '{}' has reordered groups, which is not supported for embeddings. Use another checkpoint.",
         module.name());
  }
  return net.builder.graph().add_weights(net.checkpoint.matrix(tensor, rows, columns, false, 0, rows), {rows, columns});
}

Term exact_rows(const Module& module, const Shape& shape, const Term& indices) {
  Net& net = module.net();
  module.name_nodes();
  return net.constant(net.checkpoint.floats(module.name() + ".weight", shape)).gather(0, indices).cast(DType::float32);
}

std::array<Term, 3> project_qkv(const Module& attention, const QkvNames& names, const Term& x, int64_t query_width,
                                int64_t key_width, bool has_bias) {
  const Module fused = attention / names.fused;
  const auto part = [&](const char* name, int64_t first, int64_t width) {
    if (!fused.has("weight")) return linear(attention / name, x, {width, has_bias});
    return linear(
        fused, x,
        {.outputs = width, .has_bias = has_bias, .stored_outputs = query_width + 2 * key_width, .first_output = first});
  };
  return {part(names.queries, 0, query_width), part(names.keys, query_width, key_width),
          part(names.values, query_width + key_width, key_width)};
}

Term mlp(const Module& up, const Module& down, const Term& x, const Mlp& sizes) {
  return linear(down, linear(up, x, {sizes.width, sizes.has_bias, sizes.activation}), {width_of(x), sizes.has_bias});
}

Term gated_mlp(const Module& module, const Term& x, const Mlp& sizes) {
  const Term up = linear(module / "up_proj", x, {sizes.width, sizes.has_bias});
  const Term gated = linear(module / "gate_proj", x, {sizes.width, sizes.has_bias, sizes.activation, up});
  return linear(module / "down_proj", gated, {width_of(x), sizes.has_bias});
}

Term fused_gated_mlp(const Module& module, const Term& x, const Mlp& sizes) {
  const Module both = module / "gate_up_proj";
  const int64_t width = sizes.width;
  const Term up = linear(
      both, x, {.outputs = width, .has_bias = sizes.has_bias, .stored_outputs = 2 * width, .first_output = width});
  const Term gated = linear(both, x, {width, sizes.has_bias, sizes.activation, up, 2 * width});
  return linear(module / "down_proj", gated, {width_of(x), sizes.has_bias});
}

}  // namespace nybble::families
