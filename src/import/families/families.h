// A family is a function that reads as its forward pass, in a file of its own, and a row of families.inc.
#pragma once

#include <string_view>

#include "import/blocks/net.h"

namespace nybble::families {

class TowerSettings;

// Builds the graph that turns an image into a language model's embeddings.
struct Tower {
  VisionInfo (*build)(Net&, const TowerSettings&) = nullptr;
  std::string_view projector_type = {};  // Of its GGUF file.
};

VisionInfo gemma4_tower(Net& net, const TowerSettings& settings);
VisionInfo qwen3_5_tower(Net& net, const TowerSettings& settings);
VisionInfo qwen3_vl_tower(Net& net, const TowerSettings& settings);
VisionInfo smolvlm_tower(Net& net, const TowerSettings& settings);

inline constexpr Tower kGemma4Tower = {gemma4_tower, "gemma4v"};
inline constexpr Tower kQwen35Tower = {qwen3_5_tower, "qwen3vl_merger"};
inline constexpr Tower kQwen3VlTower = {qwen3_vl_tower, "qwen3vl_merger"};
inline constexpr Tower kSmolVlmTower = {smolvlm_tower, "idefics3"};

struct Family {
  void (*build)(Net&);
  std::string_view model_type;
  std::string_view gguf_architecture;  // Empty if GGUF has none, or stores it as another.
  // The converter reorders the rows of Q and K, so that RoPE pairs neighbours.
  bool gguf_permutes_heads = false;
  bool takes_coded_modules = true;  // As GPTQ, AWQ and MLX write them.
  bool is_multimodal = false;       // Its text model's settings are in `text_config`.
  Tower tower = {};                 // Of such a folder, or of a GGUF file with a projector.
};

// NOLINTBEGIN(readability-redundant-declaration): a function may have several rows.
#define NYBBLE_FAMILY(function, ...) void function(Net& net);
#include "import/families/families.inc"
#undef NYBBLE_FAMILY
// NOLINTEND(readability-redundant-declaration)

inline constexpr Family kFamilies[] = {
#define NYBBLE_FAMILY(function, type, architecture, ...) \
  {.build = (function), .model_type = (type), .gguf_architecture = (architecture), __VA_ARGS__},
#include "import/families/families.inc"
#undef NYBBLE_FAMILY
};

}  // namespace nybble::families
