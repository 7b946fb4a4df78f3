// Decides where each step runs, in the order in which they run and before their weights are packed. A step goes to the
// first backend that has a kernel for it. A device takes steps until a layer's weights or KV cache no longer fit, and
// the host takes all from there on.
#pragma once

#include <set>

#include "compile/compile.h"

namespace nybble {

// The share of a device that is left to the driver, the arenas and longer texts.
constexpr int64_t kSpareShare = 8;

struct Assignment {
  const Backend* backend = nullptr;
  Choice choice;
};

class Placer {
 public:
  // The program and the settings must outlive it.
  Placer(const Graph& graph, Program& program, const CompileSettings& settings);

  // Gives the step its backend and method. Its weights are in their canonical format, and have no buffer yet. `holder`
  // is a backend that has them already, if any has.
  Assignment assign(const Plan& plan, Step& step, const Backend* holder = nullptr);
  // Follows a step's last `assign`, once it has all its inputs. If it had to move, that is a notice, or an error under
  // --no-fallback.
  void settle(const Plan& plan, const Step& step);

 private:
  // Throws a DeviceError unless the device can take the step.
  void check_device(const Plan& plan, const Step& step, const Choice& choice, bool has_weights_already);
  // What the device would hold for the step, and holds for no earlier one.
  std::set<int32_t> new_weights(const Plan& plan, const Step& step) const;
  int64_t new_bytes(const Plan& plan, const Step& step) const;

  Program& program_;
  const CompileSettings& settings_;
  const Backend& first_;
  std::optional<DeviceMemory> device_;
  int64_t free_bytes_ = 0;
  std::set<int32_t> on_device_;  // Among the program's weights.
  bool is_quantized_ = false;
  std::set<int64_t> layers_on_device_;  // Of the cache.
  bool is_device_full_ = false;
  // Of the latest assignment.
  std::string cause_;
  bool lacks_room_ = false;
};

// Whether an input of a step on the device is weights that stay there. A larger constant goes through it in pieces.
bool is_kept_on_device(const Plan& plan, const Step& step, size_t input, const DeviceMemory& device);

}  // namespace nybble
