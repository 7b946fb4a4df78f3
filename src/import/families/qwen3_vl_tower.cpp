// The vision tower of Qwen3-VL and Qwen3.5. The first also feeds some layers' results to the text model's first layers.
#include <algorithm>

#include "base/error.h"
#include "import/blocks/tower.h"
#include "import/blocks/transformer.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

constexpr LayerNames kQwenTowerNames = {"norm1", {.fused = "attn.qkv"}, "attn.proj",
                                        "norm2", "mlp.linear_fc1",      "mlp.linear_fc2"};
constexpr LayerNames kQwenProjectorNames = {"ln1", {.fused = "attn_qkv"}, "attn_out", "ln2", "ffn_up", "ffn_down"};

// It was made for video, and takes a picture as equal frames.
Term embed_frames(const Module& root, const TowerSettings& settings, const Term& patches, int64_t width,
                  int64_t patch) {
  Net& net = root.net();
  if (net.is_gguf) {
    const Shape shape = {width, 3, patch, patch};
    const Term first = project_patches(root / "patch_embd.weight", patches, shape);
    return project_patches(root / "patch_embd.weight.1", patches, shape) +
           net.constant(parameter(root / "patch_embd.bias", width)) + first;
  }
  const int64_t frames = size_in(settings.vision(), "temporal_patch_size", 2, kMostLayers);
  const Dim count = patches.length(0);
  const Term repeated = patches.reshape({count, 3, 1, patch * patch}).expand({count, 3, frames, patch * patch});
  return project_patches(root / "patch_embed.proj.weight", repeated.reshape({count, 3 * frames * patch * patch}),
                         {width, 3, frames, patch, patch}) +
         net.constant(parameter(root / "patch_embed.proj.bias", width));
}

// The table is a square grid, which is stretched over the image from corner to corner.
Term stretched_positions(const Module& table, const TowerInputs& inputs, int64_t width) {
  const auto side = static_cast<double>(std::llround(std::sqrt(table.rows())));
  const auto neighbours = [&](const Term& places) {
    const Term at = places.cast(DType::float32);
    const Term source = at * (side - 1) / max(at.reduce(Reduce::Kind::max, 0), 1.0);
    const Term before = source.apply(Function::floor);
    return std::array{std::pair(before, 1.0 - (source - before)),
                      std::pair(min(before + 1.0, side - 1), source - before)};
  };
  table.name_nodes();
  const Term all = stored_tensor(table / "weight", {table.rows(), width});
  const auto columns = neighbours(inputs.columns());
  std::optional<Term> sum;
  for (const auto& [row, row_share] : neighbours(inputs.rows())) {
    for (const auto& [column, column_share] : columns) {
      const Term part =
          all.gather(0, (row * side + column).cast(DType::int32)) * (row_share * column_share).with_axis(1);
      sum = sum ? *sum + part : part;
    }
  }
  return sum.value();
}

Term merger_mlp(const Module& first, const Module& second, const Term& x) {
  return stored_linear(second, linear(first, x, {width_of(x), true, {Function::gelu}}), true);
}

std::vector<int64_t> read_rope_sections(const Net& net, const TowerSettings& settings, std::vector<int64_t> sections) {
  if (net.is_gguf) {
    sections = settings.model().get_or("rope.dimension_sections", sections);
  } else {
    for (const char* key : {"rope_scaling", "rope_parameters"}) {
      if (const std::optional<Json> rope = net.settings.config().find(key))
        sections = rope->get_or("mrope_section", sections);
    }
  }
  if (sections.size() < 3) fail("its RoPE has fewer than three sections. Download the model again.");
  sections.resize(3);
  return sections;
}

VisionInfo qwen_tower(Net& net, const TowerSettings& settings, const std::vector<int64_t>& usual_sections) {
  const bool is_gguf = net.is_gguf;
  const Module root = tower_root(net, is_gguf ? "patch_embd.weight" : "patch_embed.proj.weight",
                                 {"model.visual.", "visual.", "vision_tower."});
  Transformer tower = {.width = settings.size("hidden_size", "embedding_length", 1152),
                       .heads = settings.size("num_heads", "attention.head_count", 16),
                       .layers = settings.size("depth", "block_count", 27, kMostLayers),
                       .mlp = {settings.size("intermediate_size", "feed_forward_length", 4304, kLargestSize),
                               settings.activation("hidden_act"), true},
                       .names = is_gguf ? kQwenProjectorNames : kQwenTowerNames};
  const int64_t patch = settings.size("patch_size", "patch_size", 16);
  const auto deep_indices = is_gguf ? Shape() : settings.vision().get_or<Shape>("deepstack_visual_indexes", {});
  net.epsilon = 1e-6f;

  const TowerInputs inputs(net, patch, settings.size("spatial_merge_size", "spatial_merge_size", 2));
  tower.rotation =
      rotation_by_axes(net, settings.axis_frequencies(tower.head_size(), 10'000), inputs.rows(), inputs.columns());
  Term x = embed_frames(root, settings, inputs.patches, tower.width, patch);
  x = (x + stretched_positions(root / (is_gguf ? "position_embd" : "pos_embed"), inputs, tower.width)).with_axis(0);
  std::vector<Term> parts;
  for (int64_t index = 0; index < tower.layers; ++index) {
    x = tower.pre_norm_layer(root / (is_gguf ? "blk" : "blocks") / std::to_string(index), x);
    const auto place = std::ranges::find(deep_indices, index) - deep_indices.begin();
    const Module deep =
        is_gguf ? root / "deepstack" / std::to_string(index) : root / "deepstack_merger_list" / std::to_string(place);
    if (!(deep / "norm").has("weight")) continue;
    parts.push_back(merger_mlp(deep / (is_gguf ? "fc1" : "linear_fc1"), deep / (is_gguf ? "fc2" : "linear_fc2"),
                               layer_norm(deep / "norm", inputs.merged(x))));
  }
  x = inputs.merged(layer_norm(root / (is_gguf ? "post_ln" : "merger.norm"), x));
  parts.insert(parts.begin(), is_gguf ? merger_mlp(net.as_stored("mm.0"), net.as_stored("mm.2"), x)
                                      : merger_mlp(root / "merger.linear_fc1", root / "merger.linear_fc2", x));
  finish_tower(root, parts.size() == 1 ? parts.front() : joined(1, parts));
  return {.lack = "",
          .deep_layers = std::ssize(parts) - 1,
          .rope_sections = read_rope_sections(net, settings, usual_sections)};
}

}  // namespace

VisionInfo qwen3_vl_tower(Net& net, const TowerSettings& settings) { return qwen_tower(net, settings, {24, 20, 20}); }

VisionInfo qwen3_5_tower(Net& net, const TowerSettings& settings) {
  VisionInfo info = qwen_tower(net, settings, {11, 11, 10});
  if (info.deep_layers != 0)
    fail("its vision tower has deepstack layers, as Qwen3.5's has not. Use this model's own projector.");
  return info;
}

}  // namespace nybble::families
