// A compiled model: plain records that hold no pointer. Sizes are Dims; binding gives them values and offsets.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace nybble {

using BufferId = int32_t;

enum class Space : uint8_t {
  weights,  // Read-only, and shared by all sessions.
  arena,    // Placed by the memory planner.
  input,
  output,
  branch,  // An output of the If or Loop that ended a segment.
};

struct Buffer {
  Space space = Space::arena;
  // Which weight, input or output. For the arena, the segment that writes it; for a branch, which of its outputs.
  int32_t index = 0;
  Dim bytes;
  // The last segment that reads it.
  int32_t last_segment = 0;
};

// A buffer seen as a tensor. Reshapes cost nothing because several uses may see one buffer differently.
struct Use {
  BufferId buffer = kAbsent;
  Type type;

  bool operator==(const Use&) const = default;
};

// A step touches only what it declares here, and the scratch memory that its kernel asks for when it is bound.
struct Step {
  std::string name;  // Of the node in the source model.
  std::string backend;
  // The arithmetic, and so the layout of the packed weights. Binding picks one of its bit-identical kernels.
  std::string method;
  Op op;
  std::vector<Use> reads;
  std::vector<Use> writes;
  std::optional<WeightFormat> weights;  // Of a layer whose weights are packed.
  std::vector<Step> layers;             // Of a ConvChain.

  bool has_input(size_t index) const { return index < reads.size() && reads[index].buffer != kAbsent; }
  // Its layers, or else itself.
  std::span<const Step> parts() const { return layers.empty() ? std::span(this, 1) : layers; }
};

struct Plan;

// Steps whose sizes are all known before the first of them runs.
struct Segment {
  std::vector<Requirement> requirements;
  std::vector<Step> steps;
  // The ReadSizes, If or Loop that makes the next segment's sizes known. The last segment has none.
  std::optional<Step> ending;
  std::vector<Plan> branches;
};

struct PlanPort {
  std::string name;
  Use use;
};

// Only the last segment writes outputs, so their sizes are known by then.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Segment> segments;
  std::vector<PlanPort> inputs;
  std::vector<PlanPort> outputs;
};

struct NamedPlan {
  std::string name;
  Plan plan;
};

// A model's plans, with the memory that they all call weights.
struct Program {
  Plan plan;
  std::vector<NamedPlan> companions;  // See Graph::companions.
  std::vector<Tensor> weights;
  int32_t symbol_count = 0;
  // Every weight and constant in its canonical form, with no padding.
  int64_t weight_bytes = 0;
  // What the user should know, such as steps that moved to another backend.
  std::vector<std::string> notices;
  // A device's compiler failed on some kernel. That may be mended, so the cache does not keep such a program.
  bool avoids_failed_kernel = false;

  // Throws if there is none.
  const Plan& companion(std::string_view name) const;
};

// In a program's plans and their branches. A chain's layers take its place.
void for_each_step(const Program& program, FunctionRef<void(const Plan& plan, const Step& step)> visit);

// Whether any layer's weights are codes.
bool is_quantized(const Program& program);

// Null if the use is not of weights.
const Tensor* constant_of(const Program& program, const Plan& plan, const Use& use);

}  // namespace nybble
