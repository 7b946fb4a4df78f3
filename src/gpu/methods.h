// The one table that selection, tuning and tests walk.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "gpu/recipe.h"
#include "nybble/options.h"
#include "plan/problem.h"

namespace nybble::gpu {

struct Target {
  DeviceInfo device;
  Precision precision = Precision::normal;
  MemoryMode memory = MemoryMode::normal;

  // Whether a Recipe's derived weights are made once, and not before each run.
  bool keeps_derived(const WeightFormat& format) const {
    return memory == MemoryMode::high || (memory == MemoryMode::normal && !format.is_coded());
  }
};

// Which of a layer's operands are read through the texture cache.
enum Images : uint8_t { kNoImages = 0, kWeightImages = 1, kActivationImages = 2, kBothImages = 3 };

// A kernel's own numbers, such as its tile's sides.
using Tile = std::array<int, 4>;

// One way to run a problem. Operands that the plan has as float32 may be float16 here, where the Method allows.
struct Request {
  const Problem& problem;
  const Target& target;
  Tile tile = {};
  int group_size = 1;  // A power of two, within the device's limit.
  uint8_t images = kNoImages;
  bool has_dequantised_weights = false;  // The model's own are codes.

  const DeviceInfo& device() const { return target.device; }
};

// The backend tries other group sizes if the usual one is beyond the device or the compiled kernel, or needs too much
// local memory. Each method needs a kernel that can do with groups of one work-item and 1 KiB.
struct Kernel {
  std::string_view name;
  bool (*supports)(const Request&);
  double (*cost)(const Request&);  // Estimated nanoseconds. Only the order matters.
  Recipe (*make)(const Request&);
  Tile tile = {};
  int usual_group = 64;
  uint8_t images = kNoImages;  // Those that it can use.
  // If the best work-group depends on the problem. It is given a supported request with the usual one.
  int (*best_group)(const Request&) = nullptr;
  // No emulator can show that it waits where it must, and no real device has. So it is never the likeliest, and only
  // the tuner, which checks its answer, may choose it.
  bool is_unproven = false;
};

template <size_t Count>
constexpr std::array<Kernel, Count> unproven(std::array<Kernel, Count> rows) {
  for (Kernel& row : rows) row.is_unproven = true;
  return rows;
}

// Its kernels agree within a tolerance. The first method that supports a step runs it.
struct Method {
  std::string_view name;
  bool (*supports)(const Step&);
  // A function each, so that families of kernels keep their rows beside their code.
  std::array<std::span<const Kernel> (*)(), 10> families;
  uint32_t overwritable_inputs = 0;
  // The float32 operands that may be stored as float16, a bit each. The last bit stands for all later ones too.
  uint32_t half_inputs = 0;
  uint32_t half_outputs = 0;

  std::vector<const Kernel*> kernels() const;
};

std::span<const Method> methods();

}  // namespace nybble::gpu
