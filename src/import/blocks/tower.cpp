#include "import/blocks/tower.h"

#include "base/error.h"
#include "import/blocks/rope.h"

namespace nybble::families {
namespace {

constexpr int64_t kUsualImageRows = 256;

}  // namespace

int64_t TowerSettings::size(const char* key, const char* gguf_key, int64_t usual, int64_t most) const {
  if (config_) return size_in(vision(), key, usual, most);
  const std::string name = std::string("clip.vision.") + gguf_key;
  const int64_t size = projector().get_or(name, usual);
  if (size < 1 || size > most)
    fail("{}: '{}' must be from 1 to {}. Download it again.", projector().name(), name, most);
  return size;
}

float TowerSettings::epsilon(const char* key, double usual) const {
  return static_cast<float>(config_ ? positive_in(vision(), key, usual)
                                    : projector().get_or("clip.vision.attention.layer_norm_epsilon", usual));
}

Elementwise TowerSettings::activation(const char* key) const {
  if (!config_) return {Function::gelu_tanh};
  return activation_named(vision().get_or<std::string>(key, "gelu_pytorch_tanh"), kDecoderRemedy);
}

std::vector<float> TowerSettings::axis_frequencies(int64_t head_size, double usual_theta) const {
  const std::optional<Json> rope = config_ ? vision().find("rope_parameters") : std::nullopt;
  if (rope) {
    const auto type = rope->get_or<std::string>("rope_type", "axial");
    if (type != "axial" && type != "default") rope->at("rope_type").refuse("axial");
  }
  return Rope::plain(rope ? positive_in(*rope, "rope_theta", usual_theta) : usual_theta, head_size / 2).frequencies;
}

TowerInputs::TowerInputs(Net& net, int64_t patch, int64_t merge)
    : square(merge * merge),
      squares(net.builder.new_length("squares", kUsualImageRows)),
      patches(net.term(net.builder.input("patches", {DType::float32, {squares, square, 3 * patch * patch}}))
                  .reshape({squares * square, 3 * patch * patch})),
      places(
          net.term(net.builder.input("places", {DType::int32, {squares, square, 2}})).reshape({squares * square, 2})) {}

Module tower_root(Net& net, const std::string& tensor, std::initializer_list<const char*> folder_prefixes) {
  std::string prefix = net.is_gguf ? "v." : net.checkpoint.find_prefix(tensor, folder_prefixes);
  if (prefix.empty() || !net.checkpoint.has_elements(prefix + tensor))
    fail("it was saved without its vision tower. Use the whole model, or quantize that again.");
  prefix.pop_back();
  return net.as_stored(prefix);
}

Term project_patches(const Module& tensor, const Term& x, const Shape& shape) {
  Net& net = tensor.net();
  tensor.name_nodes();
  Weights matrix = net.checkpoint.matrix(tensor.name(), shape, {}, {.rows = shape[0], .channels = width_of(x)});
  matrix.stays_as_stored = true;
  const ValueId weights = net.builder.graph().add_weights(std::move(matrix), {shape[0], width_of(x)});
  return net.term(net.builder.add(Conv{.needs_float_input = true}, {x.id(), weights}));
}

Rotation rotation_by_axes(Net& net, const std::vector<float>& frequencies, const Term& first, const Term& second) {
  net.builder.name_nodes("rope");
  const auto angles_of = [&](const Term& places) {
    return places.cast(DType::float32).with_axis(1) * net.constant(frequencies);
  };
  const Term angles = joined(1, {angles_of(first), angles_of(second)}).with_axis(0);
  return {angles.apply(Function::cos).id(), angles.apply(Function::sin).id()};
}

void finish_tower(const Module& root, const Term& embeddings) {
  Net& net = root.net();
  net.builder.output("embeddings", embeddings.id());
  net.checkpoint.refuse_unused(
      [prefix = root.name() + "."](std::string_view name) {
        return !name.starts_with(prefix) || name.ends_with("inv_freq");
      },
      kDecoderRemedy);
}

}  // namespace nybble::families
