// The one table that selection and tests walk.
//
// A method is an arithmetic with its layout of the weights. It is chosen when a model is compiled. Its kernels give
// identical bits from one packed copy, and one of them is chosen each time that the step is bound to new sizes.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "cpu/micro/routines.h"
#include "nybble/options.h"
#include "plan/backend.h"

namespace nybble::cpu {

struct Target {
  Routines routines;
  Precision precision = Precision::normal;
  MemoryMode memory = MemoryMode::normal;
};

// Costs are estimates, in any unit that the rivals share. The cheapest wins, and the earlier of two equals.
struct Kernel {
  std::string_view name;
  bool (*supports)(const Problem&, const Target&);
  double (*cost)(const Problem&, const Target&);
  // The target must outlive the launch.
  std::unique_ptr<Launch> (*bind)(const Problem&, const Target&);
};

struct Method {
  std::string_view name;
  bool (*supports)(const Step&, const Target&);
  std::span<const Kernel> kernels;
  uint32_t overwritable_inputs = 0;
  // Only for layers with weights, where methods compete and weights are packed.
  double (*cost)(const Step&, const Target&) = nullptr;
  PackedWeights (*pack)(const Step&, const Weights&, const Target&, int threads) = nullptr;
  int64_t (*packed_bytes)(const Step&, const Target&) = nullptr;
  // Methods that share a layout pack the same weights alike. Empty for one that shares with none.
  std::string_view layout;
  // For one that can run the depthwise layer after it in its own tasks.
  std::unique_ptr<Launch> (*bind_with_depthwise)(const Problem&, const Problem& depthwise, const Target&) = nullptr;
  int64_t (*layout_variant)(const Step&, const Target&) = nullptr;
};

std::span<const Method> methods();
const Method& method_named(std::string_view name);
// Null if none supports the step.
const Method* method_for(const Step& step, const Target& target);
const Kernel& likeliest_kernel(const Method& method, const Problem& problem, const Target& target);

}  // namespace nybble::cpu
