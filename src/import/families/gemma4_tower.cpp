// Gemma 4's vision tower. Its layers are like the text model's, and the small models clip what goes in and out of each.
#include "base/shape.h"
#include "import/blocks/tower.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

class Gemma4Tower {
 public:
  Gemma4Tower(Net& net, const TowerSettings& settings)
      : net_(net),
        settings_(settings),
        root_(tower_root(net, name("patch_embedder.input_proj.weight", "patch_embd.weight"),
                         {"model.vision_tower.", "vision_tower."})),
        width_(settings.size("hidden_size", "embedding_length", 768)),
        activation_(settings.activation("hidden_activation")),
        layers_(root_ / name("encoder.layers", "blk")),
        head_size_(element_count(
            net.checkpoint.shape((layers_ / "0" / name("self_attn.q_norm.weight", "attn_q_norm.weight")).name()))) {
    net.epsilon = settings.epsilon("rms_norm_eps", 1e-6);
  }

  void build() {
    const int64_t patch = settings_.size("patch_size", "patch_size", 16);
    const TowerInputs inputs(net_, patch, settings_.size("pooling_kernel_size", "projector.scale_factor", 3));
    rotation_ = rotation_by_axes(net_, settings_.axis_frequencies(head_size_, 100), inputs.columns(), inputs.rows());
    Term x = embed(inputs, patch).with_axis(0);
    for (int64_t index = 0; index < settings_.size("num_hidden_layers", "block_count", 16, kMostLayers); ++index) {
      const Module layer = layers_ / std::to_string(index);
      const Term attended = attend(layer, rms_norm(layer / name("input_layernorm", "ln1"), x));
      x = rms_norm(layer / name("post_attention_layernorm", "attn_post_norm"), attended) + x;
      const Term fed = feed_forward(layer, rms_norm(layer / name("pre_feedforward_layernorm", "ln2"), x));
      x = rms_norm(layer / name("post_feedforward_layernorm", "ffn_post_norm"), fed) + x;
    }
    x = x.reshape({inputs.squares, inputs.square, width_}).reduce(Reduce::Kind::mean, 1).at(1, 0) * std::sqrt(width_);
    if ((root_ / "std_bias").is_tensor())
      x = (x - net_.constant(parameter(root_ / "std_bias", width_))) *
          net_.constant(parameter(root_ / "std_scale", width_));
    const std::string embedder = "embed_vision.embedding_projection";
    const std::string projection =
        net_.is_gguf ? "mm.input_projection" : net_.checkpoint.find_prefix(embedder + ".weight", {"model."}) + embedder;
    finish_tower(root_, stored_linear(net_.as_stored(projection), rms_norm(x, net_.epsilon)));
  }

 private:
  const char* name(const char* in_folder, const char* in_gguf) const { return net_.is_gguf ? in_gguf : in_folder; }

  Term embed(const TowerInputs& inputs, int64_t patch) const {
    const Term pixels = inputs.patches * 2.0 - 1.0;
    const Dim count = pixels.length(0);
    const Term x = net_.is_gguf
                       ? project_patches(root_ / "patch_embd.weight", pixels, {width_, 3, patch, patch})
                       : project_patches(root_ / "patch_embedder.input_proj.weight",
                                         join_heads(pixels.reshape({count, 3, patch * patch}).transpose({0, 2, 1})),
                                         {width_, 3 * patch * patch});
    const Module table = root_ / name("patch_embedder.position_embedding_table", "position_embd.weight");
    const Shape& stored = net_.checkpoint.shape(table.name());
    const int64_t side = stored.size() == 3 ? stored[1] : 1;
    const Term rows =
        net_.constant(net_.checkpoint.floats(table.name(), {2, side, width_}).reshaped({2 * side, width_}));
    const auto row = [&](const Term& index) { return rows.gather(0, index).cast(DType::float32); };
    return x + (row(inputs.columns()) + row(inputs.rows() + static_cast<double>(side)));
  }

  Term clipped_linear(const Module& module, const Term& x) const {
    const auto clipped = [&](const Term& values, const std::string& side) {
      if (!module.has(side + "_min")) return values;
      return values.apply(Elementwise{Function::clamp, parameter(module / (side + "_min"), 1)[0],
                                      parameter(module / (side + "_max"), 1)[0]});
    };
    return clipped(stored_linear(net_.is_gguf ? module : module / "linear", clipped(x, "input")), "output");
  }

  // Each half of a head turns by one axis, within itself. Attention pairs a head's two halves instead.
  Term turnable(const Module& norm, const Term& x) const {
    const Term quarters =
        norm_heads(norm, x, head_size_).reshape({x.length(1) * (width_of(x) / head_size_), 2, 2, head_size_ / 4});
    return quarters.transpose({0, 2, 1, 3}).reshape(x.shape());
  }

  Term attend(const Module& layer, const Term& x) const {
    const Term q = turnable(layer / name("self_attn.q_norm", "attn_q_norm"),
                            clipped_linear(layer / name("self_attn.q_proj", "attn_q"), x));
    const Term k = turnable(layer / name("self_attn.k_norm", "attn_k_norm"),
                            clipped_linear(layer / name("self_attn.k_proj", "attn_k"), x));
    const Term v = join_heads(
        rms_norm(split_heads(clipped_linear(layer / name("self_attn.v_proj", "attn_v"), x), head_size_), net_.epsilon));
    (layer / "attention").name_nodes();
    const Term mixed =
        q.apply(Attention{{head_size_}}, {k, v, net_.term(rotation_.cosines), net_.term(rotation_.sines)});
    return clipped_linear(layer / name("self_attn.o_proj", "attn_out"), mixed);
  }

  Term feed_forward(const Module& layer, const Term& x) const {
    const Term gate = clipped_linear(layer / name("mlp.gate_proj", "ffn_gate"), x).apply(activation_);
    const Term gated = gate * clipped_linear(layer / name("mlp.up_proj", "ffn_up"), x);
    return clipped_linear(layer / name("mlp.down_proj", "ffn_down"), gated);
  }

  Net& net_;
  const TowerSettings& settings_;
  Module root_;
  int64_t width_;
  Elementwise activation_;
  Module layers_;
  int64_t head_size_;
  Rotation rotation_;
};

}  // namespace

VisionInfo gemma4_tower(Net& net, const TowerSettings& settings) {
  Gemma4Tower(net, settings).build();
  // GGUF does not say, but of the released models it is those without an embedding for each layer.
  if (net.is_gguf) return {.lack = "", .sees_whole_images = !(net / "per_layer_model_projection").has("weight")};
  const std::optional<Json> ahead = net.settings.config().find("use_bidirectional_attention");
  return {.lack = "", .sees_whole_images = ahead && ahead->is_string() && ahead->as<std::string>() == "vision"};
}

}  // namespace nybble::families
