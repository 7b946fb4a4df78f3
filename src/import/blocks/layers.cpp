#include "import/blocks/layers.h"

#include <bit>
#include <cmath>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "import/checkpoint/adapter.h"

namespace nybble::families {
namespace {

std::vector<float> read_vector(const Module& module, const std::string& tensor, int64_t size) {
  return to_vector<float>(module.net().checkpoint.floats(module.name() + tensor, {size}));
}

ValueId vector_constant(Net& net, const std::vector<float>& values) {
  return net.builder.constant(Tensor::from(values, {std::ssize(values)}));
}

Term add_norm(const Module& module, const Term& x, bool is_rms, bool has_bias, float gain) {
  Net& net = module.net();
  const bool has_tensorflow_names = module.has("gamma");
  const auto parameter = [&](const char* tensor, float offset) {
    std::vector<float> values = read_vector(module, tensor, width_of(x));
    for (float& value : values) value = (value + offset) * gain;
    return vector_constant(net, values);
  };
  module.name_nodes();
  const ValueId scale = parameter(has_tensorflow_names ? ".gamma" : ".weight", net.conventions().norm_offset);
  const ValueId bias = !has_bias ? kAbsent : parameter(has_tensorflow_names ? ".beta" : ".bias", 0);
  return net.term(net.builder.add(Norm{.rms = is_rms, .epsilon = net.epsilon}, {x.id(), scale, bias}));
}

// With a leading axis, so that no rewrite takes its product for a layer.
Term hadamard_matrix(Net& net, int64_t size) {
  const auto entry = static_cast<float>(1 / std::sqrt(size));
  std::vector<float> values(size * size);
  for (size_t index = 0; index < values.size(); ++index)
    values[index] = std::popcount(index / size & index % size) % 2 == 0 ? entry : -entry;
  return net.constant(Tensor::from(values, {1, size, size}));
}

// That of a * b elements is those of a and of b along the two axes of a matrix, which costs a + b products for each.
Term hadamard_transform(Net& net, const Term& x, int64_t block) {
  const int64_t down = int64_t{1} << std::countr_zero(static_cast<uint64_t>(block)) / 2;
  const int64_t across = block / down;
  const Dim blocks = product(before_axis(x.shape(), x.rank() - 1)) * (width_of(x) / block);
  const Term halfway = x.reshape({1, blocks * down, across}).apply(MatMul{}, {hadamard_matrix(net, across)});
  return hadamard_matrix(net, down).apply(MatMul{}, {halfway.reshape({blocks, down, across})}).reshape(x.shape());
}

}  // namespace

Term input_for(Net& net, const std::string& tensor, const Term& x) {
  const std::optional<Hadamard> rotation = net.rotations.take(tensor, width_of(x));
  if (!rotation) return x;
  const auto [rotated, is_new] = net.rotated_inputs.try_emplace(x.id());
  if (is_new)
    rotated->second =
        hadamard_transform(net, rotation->signs.empty() ? x : x * net.constant(rotation->signs), rotation->block).id();
  return net.term(rotated->second);
}

ValueId adapter_update(Net& net, const std::string& tensor, const Term& x, const Linear& layer) {
  if (!net.checkpoint.has(tensor + kAdapterDown)) return kAbsent;
  const auto product = [&](const char* half, const Term& input, int64_t rows, int64_t first, int64_t count) {
    Weights matrix = net.checkpoint.matrix(tensor + half, rows, width_of(input), false, first, count);
    matrix.stays_as_stored = true;
    const ValueId weights = net.builder.graph().add_weights(std::move(matrix), {count, width_of(input)});
    return net.term(net.builder.add(Conv{.needs_float_input = true}, {input.id(), weights}));
  };
  const int64_t rank = net.checkpoint.rows(tensor + kAdapterDown);
  const Term narrow = product(kAdapterDown, x, rank, 0, rank);
  return product(kAdapterUp, narrow, layer.stored_outputs, layer.first_output, layer.outputs).id();
}

std::vector<float> stored_factors(const Module& module, int64_t matrices) {
  if (!module.net().is_gguf || !module.has("scale")) return std::vector(matrices, 1.0f);
  return read_vector(module, ".scale", matrices);
}

std::vector<float> parameter(const Module& tensor, int64_t count) {
  Checkpoint& checkpoint = tensor.net().checkpoint;
  const Shape& stored = checkpoint.shape(tensor.name());
  return to_vector<float>(checkpoint.floats(tensor.name(), element_count(stored) == count ? stored : Shape{count}));
}

Term stored_tensor(const Module& tensor, const Shape& shape) {
  Net& net = tensor.net();
  return net.term(net.builder.graph().add_source(net.checkpoint.take(tensor.name(), shape))).cast(DType::float32);
}

Term split_heads(const Term& x, int64_t size) {
  if (width_of(x) % size != 0)
    fail("{} outputs do not divide into heads of {}. Correct the numbers, or download the model again.", width_of(x),
         size);
  return x.reshape(chain({before_axis(x.shape(), x.rank() - 1), {width_of(x) / size, size}}));
}

Term join_heads(const Term& x) {
  return x.reshape(chain({before_axis(x.shape(), x.rank() - 2), {x.length(x.rank() - 2) * width_of(x)}}));
}

Term stored_linear(const Module& module, const Term& x, bool has_bias) {
  return linear(module, x, {module.rows(), has_bias});
}

Term linear(const Module& module, const Term& x, const Linear& layer) {
  Net& net = module.net();
  const std::string name = module.name();
  const std::string tensor = name + layer.separator + "weight";
  const int64_t channels = width_of(x);
  const int64_t end = layer.first_output + layer.outputs;
  const bool is_whole = layer.outputs == layer.stored_outputs;
  net.builder.name_nodes(is_whole ? name : fmt::format("{}[{}:{}]", name, layer.first_output, end));
  Weights matrix = net.checkpoint.matrix(tensor, layer.stored_outputs, channels, net.conventions().is_transposed,
                                         layer.first_output, layer.outputs);
  matrix.stays_as_stored = layer.stays_as_stored;
  if (!layer.stays_as_stored) matrix.multiply_by(stored_factors(module, 1)[0] * layer.input_gain);

  std::vector<ValueId> inputs(Conv::kInputCount, kAbsent);
  const Shape order = net.checkpoint.input_order(tensor);
  inputs[Conv::kX] =
      order.empty() ? input_for(net, tensor, x).id() : net.builder.transform_input(x.id(), Permutation{order});
  inputs[Conv::kWeights] = net.builder.graph().add_weights(std::move(matrix), {layer.outputs, channels});
  if (module.expects("bias", layer.has_bias)) {
    const std::vector<float> bias = read_vector(module, layer.separator + std::string("bias"), layer.stored_outputs);
    inputs[Conv::kBias] = vector_constant(net, {bias.begin() + layer.first_output, bias.begin() + end});
  }
  inputs[Conv::kResidual] = adapter_update(net, tensor, x, layer);
  if (layer.gate) inputs[Conv::kGate] = layer.gate->id();
  return net.term(net.builder.add(Conv{.activation = layer.activation, .needs_float_input = layer.stays_as_stored},
                                  std::move(inputs)));
}

Term rms_norm(const Module& module, const Term& x, float gain) { return add_norm(module, x, true, false, gain); }
Term layer_norm(const Module& module, const Term& x, bool has_bias) { return add_norm(module, x, false, has_bias, 1); }

Term rms_norm(const Term& x, float epsilon, const std::optional<Term>& scales) {
  return x.apply(Norm{.rms = true, .epsilon = epsilon}, scales ? std::vector{*scales} : std::vector<Term>());
}

Term norm_heads(const Module& module, const Term& x, int64_t size) {
  return join_heads(rms_norm(module, split_heads(x, size)));
}

ValueId table_weights(const Module& module, int64_t rows, int64_t columns) {
  Net& net = module.net();
  const std::string tensor = module.name() + ".weight";
  if (!net.checkpoint.input_order(tensor).empty()) {
    fail("the module '{}' has reordered groups, which is not supported for embeddings. Use another checkpoint.",
         module.name());
  }
  Weights table = net.checkpoint.matrix(tensor, rows, columns, false, 0, rows);
  table.multiply_by(stored_factors(module, 1)[0]);
  return net.builder.graph().add_weights(std::move(table), {rows, columns});
}

Term look_up(const Module& module, ValueId weights, const Term& indices) {
  Net& net = module.net();
  module.name_nodes();
  const Term rows = net.term(net.builder.add(Lookup{}, {indices.id(), weights}));
  const std::optional<Hadamard> rotation = net.rotations.take(module.name() + ".weight", width_of(rows));
  if (!rotation) return rows;
  const Term turned_back = hadamard_transform(net, rows, rotation->block);
  return rotation->signs.empty() ? turned_back : turned_back * net.constant(rotation->signs);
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
  const Term hidden = sizes.sharpness == 1
                          ? linear(up, x, {sizes.width, sizes.has_bias, sizes.activation})
                          : (linear(up, x, {sizes.width, sizes.has_bias}) * sizes.sharpness).apply(sizes.activation);
  return linear(down, hidden, {.outputs = width_of(x), .has_bias = sizes.has_bias, .input_gain = 1 / sizes.sharpness});
}

Term gated_mlp(const Module& module, const Term& x, const Mlp& sizes) {
  const int64_t width = sizes.width != 0 ? sizes.width : (module / sizes.names.up).rows();
  const Term up = linear(module / sizes.names.up, x, {width, sizes.has_bias});
  const Term gated = linear(module / sizes.names.gate, x, {width, sizes.has_bias, sizes.activation, up});
  return linear(module / sizes.names.down, gated, {width_of(x), sizes.has_bias});
}

Term fused_gated_mlp(const Module& module, const Term& x, const Mlp& sizes) {
  const Module both = module / sizes.names.fused;
  const int64_t width = sizes.width != 0 ? sizes.width : divide_up(both.rows(), 2);
  const Term up = linear(
      both, x, {.outputs = width, .has_bias = sizes.has_bias, .stored_outputs = 2 * width, .first_output = width});
  const Term gated = linear(both, x, {width, sizes.has_bias, sizes.activation, up, 2 * width});
  return linear(module / sizes.names.down, gated, {width_of(x), sizes.has_bias});
}

}  // namespace nybble::families
