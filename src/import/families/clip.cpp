// CLIP and SigLIP: a tower for images, which is the main graph, and one for texts. Either may also come alone.
#include "import/blocks/images.h"
#include "import/blocks/transformer.h"
#include "import/checkpoint/unread_keys.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

using TowerBuilder = void (*)(Net&, const Json& config);

Term tower_layers(Net& net, const Transformer& tower, Term x) {
  for (const Module& layer : net.numbered("encoder.layers", tower.layers)) x = tower.pre_norm_layer(layer, x);
  return x;
}

Term embed_tower_tokens(Net& net, const Term& tokens, int64_t width) {
  const Module words = net / "embeddings.token_embedding";
  const Module places = net / "embeddings.position_embedding";
  places.name_nodes();
  net.builder.assume().require(
      is_less(tokens.length(1), places.rows() + 1),
      fmt::format("input_ids is {{}}, but the model takes at most {} tokens. Shorten the text.", places.rows()),
      {tokens.shape()});
  const Term x = look_up(words, table_weights(words, words.rows(), width), tokens);
  return x + exact_rows(places, {places.rows(), width}, positions(net.builder, tokens.length(1)));
}

Term tower_tokens(Net& net, const std::optional<int64_t>& length) {
  const Dims shape = {net.builder.new_length("batch", 1), length ? Dim(*length) : net.builder.new_length("length", 8)};
  return net.term(net.builder.input("input_ids", {DType::int64, shape}));
}

// A tower that was saved without its projection gives what would go into that.
void add_tower_outputs(Net& net, const char* name, const char* projection, const Term& pooled, const Term& states) {
  const Module module = net.as_stored(projection);
  net.builder.output(module.has("weight") ? name : "pooler_output",
                     (module.has("weight") ? stored_linear(module, pooled) : pooled).id());
  net.builder.output("last_hidden_state", states.id());
}

void clip_images(Net& net, const Json& config) {
  const Transformer tower = read_transformer(net, config, {}, "quick_gelu", 1e-5);
  net.find_prefix("pre_layrnorm.weight", {"vision_model."});
  Term x = image_input(net, size_in(config, "num_channels", 3), size_in(config, "image_size", kUsualImageSide));
  x = embed_patches(net / "embeddings.patch_embedding", x, tower.width, size_in(config, "patch_size", 32),
                    /*has_bias=*/false);
  x = joined(1, {learned_tokens(net / "embeddings.class_embedding", 1, x), x});
  x = x + stored_tensor(net / "embeddings.position_embedding.weight", {x.length(1).value(), tower.width});
  x = tower_layers(net, tower, layer_norm(net / "pre_layrnorm", x));
  add_tower_outputs(net, "image_embeds", "visual_projection", layer_norm(net / "post_layernorm", x.at(1, 0)), x);
  refuse_unused_in(net, {"embeddings.", "encoder."});
}

void clip_texts(Net& net, const Json& config) {
  // Older files give this wrong id. The right one is the vocabulary's last.
  constexpr int64_t kWrongEndToken = 2;
  const Transformer tower = read_transformer(
      net, config, {.width = 512, .heads = 8, .mlp = {.width = 2048, .has_bias = true}, .is_causal = true},
      "quick_gelu", 1e-5);
  net.find_prefix("final_layer_norm.weight", {"text_model."});
  const Term tokens = tower_tokens(net, std::nullopt);
  const Term x =
      layer_norm(net / "final_layer_norm", tower_layers(net, tower, embed_tower_tokens(net, tokens, tower.width)));
  const auto end_token = config.get_or<int64_t>("eos_token_id", 49'407);
  const Term marks = end_token == kWrongEndToken ? tokens : equal(tokens, static_cast<double>(end_token));
  const Term ends = marks.cast(DType::float32).reduce(Reduce::Kind::first_argmax, 1).flatten();
  const Term rows = ends + positions(net.builder, x.length(0)) * ends.size(x.length(1));
  add_tower_outputs(net, "text_embeds", "text_projection",
                    x.reshape({x.length(0) * x.length(1), tower.width}).gather(0, rows), x);
  refuse_unused_in(net, {"embeddings.", "encoder."});
}

// One learned query attends to the patches.
Term attention_pool(const Module& head, const Transformer& tower, const Term& x) {
  const auto project = [&](int64_t part, const Term& input) {
    return linear(head / "attention.in_proj", input,
                  {.outputs = tower.width,
                   .stored_outputs = 3 * tower.width,
                   .first_output = part * tower.width,
                   .separator = '_'});
  };
  const std::array qkv = {project(0, learned_tokens(head / "probe", 1, x)), project(1, x), project(2, x)};
  const Term mixed = attend_in_steps(qkv, tower.head_size(), inverse_root(static_cast<double>(tower.head_size())));
  const Term pooled = linear(head / "attention.out_proj", mixed.at(1, 0), {tower.width});
  return tower.feed_forward(head, layer_norm(head / "layernorm", pooled)) + pooled;
}

void siglip_images(Net& net, const Json& config) {
  const Transformer tower = read_transformer(net, config, {}, "gelu_pytorch_tanh", 1e-6);
  net.find_prefix("post_layernorm.weight", {"vision_model."});
  Term x = image_input(net, size_in(config, "num_channels", 3), size_in(config, "image_size", kUsualImageSide));
  x = embed_patches(net / "embeddings.patch_embedding", x, tower.width, size_in(config, "patch_size", 16));
  x = x + stored_tensor(net / "embeddings.position_embedding.weight", {x.length(1).value(), tower.width});
  x = layer_norm(net / "post_layernorm", tower_layers(net, tower, x));
  if (config.get_or("vision_use_head", true))
    net.builder.output("image_embeds", attention_pool(net / "head", tower, x).id());
  net.builder.output("last_hidden_state", x.id());
  refuse_unused_in(net, {"embeddings.", "encoder."});
}

// It was trained on texts that are padded to the full length, with no mask.
void siglip_texts(Net& net, const Json& config) {
  const Transformer tower = read_transformer(net, config, {}, "gelu_pytorch_tanh", 1e-6);
  net.find_prefix("final_layer_norm.weight", {"text_model."});
  const int64_t length = (net / "embeddings.position_embedding").rows();
  const Term embedded = embed_tower_tokens(net, tower_tokens(net, length), tower.width);
  const Term x = layer_norm(net / "final_layer_norm", tower_layers(net, tower, embedded));
  net.builder.output("text_embeds", stored_linear(net / "head", x.at(1, length - 1), true).id());
  net.builder.output("last_hidden_state", x.id());
  refuse_unused_in(net, {"embeddings.", "encoder."});
}

void both_towers(Net& net, TowerBuilder images, TowerBuilder texts) {
  const auto build = [&](TowerBuilder tower, const std::string& key) {
    // An old file's second spelling outranks the first.
    const Json& whole = net.settings.config();
    const std::optional<Json> old = whole.find(key + "_dict");
    const Json config = old ? *old : whole.at(key);
    tower(net, config);
    if (!net.checkpoint.is_saved()) refuse_unread_config(config);
  };
  net.add_companion(kTextGraph, [&] {
    build(texts, "text_config");
    // What makes a logit of the two vectors' cosine.
    const auto number = [&](const char* name) { return net.constant(parameter(net.as_stored(name), 1)); };
    net.builder.output("logit_scale", number("logit_scale").apply(Function::exp).id());
    if (net.as_stored("logit_bias").is_tensor()) net.builder.output("logit_bias", number("logit_bias").id());
  });
  build(images, "vision_config");
}

}  // namespace

void clip(Net& net) { both_towers(net, clip_images, clip_texts); }
void clip_vision_model(Net& net) { clip_images(net, net.settings.config()); }
void clip_text_model(Net& net) { clip_texts(net, net.settings.config()); }
void siglip(Net& net) { both_towers(net, siglip_images, siglip_texts); }
void siglip_vision_model(Net& net) { siglip_images(net, net.settings.config()); }

}  // namespace nybble::families
