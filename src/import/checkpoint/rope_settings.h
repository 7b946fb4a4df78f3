#pragma once

#include <optional>
#include <string_view>

#include "import/blocks/rope.h"
#include "import/checkpoint/checked_values.h"
#include "import/checkpoint/checkpoint.h"

namespace nybble::families {

// What an architecture makes of the RoPE keys in config.json.
struct RopeDefaults {
  double theta = 10'000;
  // Unless 0, layers with a window have a theta of their own, and no scaling unless it is given for them.
  double window_theta = 0;
  const char* theta_key = "rope_theta";  // Outside rope_parameters.
  const char* window_theta_key = "rope_local_base_freq";
  int64_t original_context = 0;  // Unless 0, it outranks the one among the scaling's settings.
  bool may_be_partial = false;
  double partial_share = 1;
  std::optional<int64_t> full_head_size = {};  // Where the layers without a window have their own.
  const char* parameters = nullptr;            // In JSON, for a config.json with neither spelling.
  bool turns_neighbours = false;
  bool may_scale_queries = false;
  bool truncates_yarn = true;  // For a GGUF file that does not say.
};

// Reads either spelling: rope_theta and rope_scaling, or rope_parameters, which may have an entry for each layer type.
Rope rope_from_config(const Json& config, const RopeDefaults& defaults, bool has_window, int64_t head_size,
                      int64_t context);

Rope rope_from_gguf(const Metadata& metadata, Checkpoint& checkpoint, const RopeDefaults& defaults, double theta,
                    int64_t head_size, int64_t context);

}  // namespace nybble::families
