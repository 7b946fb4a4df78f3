#pragma once

#include <functional>

#include "nybble/options.h"
#include "plan/backend.h"

namespace nybble {

struct CompileSettings {
  Options options;
  Backends backends;
  int threads = 1;       // For quantising and packing.
  bool optimize = true;  // Off, nothing is fused or reordered: what the rewrites are tested against.
  // May change the graph once it is rewritten, such as to give it more outputs. The cache knows nothing of it.
  std::function<void(Graph&)> edit = {};
  int64_t device_bytes = INT64_MAX;  // What is free, if that is less than the device has.
  int64_t reserved_context = 0;      // The tokens for whose KV cache a device keeps room.
  // Takes each layer's packed weights, and gives them back where they are to stay, which may be in a file.
  std::function<Tensor(Tensor)> put_away = std::identity();
};

// The first half of `compile`. After it, layers have their Weights, and other constants are folded.
void rewrite(Graph& graph, bool optimize, const Abilities& abilities);

// Rewrites a graph, quantises and packs its weights one layer at a time, and turns its nodes into steps.
Program compile(Graph graph, const CompileSettings& settings);

}  // namespace nybble
