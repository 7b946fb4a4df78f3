// What the compiler and the runtime ask of a backend.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/kv_cache.h"
#include "plan/problem.h"

namespace nybble {

namespace gpu {
class DeviceLaunch;
}

// The memory of one step: an address for each of its reads and writes, null where one is absent.
struct Arguments {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  std::byte* scratch = nullptr;  // Aligned to kAlignment; its contents are left over from other steps.
  // Of the run's sequences, ready for its positions. A step that keeps a state uses its own layer of them.
  std::span<const KvCache* const> caches;
  // What Launch::make_copy made of the weights. Without it, the kernel gives the same bits by way of its scratch.
  const std::byte* weights_copy = nullptr;
  // A linear layer may leave out the rows after these.
  int64_t wanted_rows = INT64_MAX;

  template <class T>
  const T* input(size_t index) const {
    return index < inputs.size() ? reinterpret_cast<const T*>(inputs[index]) : nullptr;
  }

  // Of one of a ConvChain's layers.
  Arguments layer(size_t index) const { return {inputs.subspan(index * Conv::kInputCount), outputs, scratch}; }

  template <class T>
  T* output(size_t index = 0) const {
    return reinterpret_cast<T*>(outputs[index]);
  }
};

// A kernel bound to one Problem. Those of a tuned backend allocate nothing when they run.
class Launch {
 public:
  virtual ~Launch() = default;
  virtual int64_t scratch_bytes() const { return 0; }
  virtual void run(const Arguments& arguments) const = 0;
  // Unless this is null, its buffers and scratch are a device's, and it is recorded instead of run.
  virtual const gpu::DeviceLaunch* on_device() const { return nullptr; }

  // The size of a copy of the weights in another form, if one would make this launch faster. Any launch of the same
  // method and form may use it.
  virtual int64_t copy_bytes() const { return 0; }
  virtual std::string_view copy_form() const { return {}; }
  virtual void make_copy(const std::byte* /*packed*/, std::byte* /*copy*/) const {}
};

struct BoundKernel {
  std::string name;
  std::unique_ptr<const Launch> launch;
};

// One of the ways to launch a method. They all give the same answer: on a device, within a tolerance.
struct Variant {
  std::string kernel;
  int threads = 1;
  int block_rows = 0;

  bool operator==(const Variant&) const = default;
};

struct Choice {
  std::string_view method;
  // Bit i: the first output may take the place of input i, when the two have one type.
  uint32_t overwritable_inputs = 0;
  // Methods with one layout pack the same weights to the same bytes.
  std::string_view layout = method;
  int64_t layout_variant = 0;  // For a layout that also depends on the operation.
};

struct DeviceMemory {
  std::string key;  // Of the device, and whatever else decides which kernels it has.
  int64_t bytes = 0;
  int64_t largest_buffer = 0;
};

struct PackedWeights {
  Tensor memory;
  WeightFormat format;  // May differ from the canonical one in the type of its scales.
};

// Forms of step that only some backends run. The compiler writes them out for the others.
struct Abilities {
  // A Conv with coded weights, a unit and a zero. If `may_take_codes`, also with codes or a Requantization.
  bool grids = false;
  bool any_attention = false;  // An Attention with a bias, or with more or fewer keys than queries.
  bool formulas = false;
  bool blends = false;
};

// Its products can be summed in 32 bits: all at once, or with finer activations a row of the kernel at a time.
inline bool has_integer_runs(const Conv& conv, const WeightShape& shape) {
  constexpr int64_t kMostDepth = 64'000;
  constexpr int64_t kLongestRun = 16'000;
  constexpr int64_t kWidestWindow = 256;  // An image's padding is written out.
  const Window& window = conv.window;
  const auto is_compact = [&](size_t axis) {
    return std::max(window.extent(axis), window.strides[axis]) <= kWidestWindow;
  };
  const bool is_image = window.rank() == 2 && is_compact(0) && is_compact(1);
  return conv.groups == 1 && (is_image || is_pointwise(window)) && shape.depth() <= kMostDepth &&
         shape.channels * (is_image ? window.kernel.back() : 1) <= kLongestRun;
}

inline bool may_take_codes(const Conv& conv, const WeightFormat& format) {
  return format.code.bits == 8 && format.scale.symmetric && format.groups_per_row() == 1 &&
         !format.code.counts_from_zero && has_integer_runs(conv, format.shape);
}

inline bool may_take_codes(const Pool& pool, const Dim& channels) {
  return pool.kind == Pool::Kind::max && channels.is_constant() && channels.value() % 4 == 0;
}

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  virtual Abilities abilities() const { return {}; }
  // Nothing if it works in the host's memory. Such a backend runs whatever it chooses.
  virtual std::optional<DeviceMemory> device_memory() const { return std::nullopt; }

  // How this backend would run `step`, whose `weights` are still in their canonical format; nothing if it cannot.
  // The choice may depend on the weights, the image size and the options, but never on the batch or on a timing.
  virtual std::optional<Choice> choose(const Step& step) const = 0;

  // For a device, before the problem's weights are packed: about what they will take. Throws a DeviceError if no kernel
  // fits it or builds.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a device changes its copy.
  virtual int64_t try_out(std::string_view /*method*/, Problem /*problem*/) const { return 0; }

  // Lays weights out for `step.method`. One packed copy serves every shape and every session.
  virtual PackedWeights pack(const Step& step, const Weights& weights, int threads) const = 0;
  // The size of what `pack` gave, for a step that has the format that it gave.
  virtual int64_t packed_bytes(const Step& /*step*/) const { return 0; }

  // The problem writes at least one element, though its inputs may be empty.
  virtual BoundKernel bind(std::string_view method, const Problem& problem) const = 0;

  // What the tuner may choose from, the likeliest first. `bind` takes the very first.
  virtual std::vector<Variant> variants(std::string_view /*method*/, const Problem& /*problem*/) const { return {}; }
  // Small changes to the best of those, for a second race.
  virtual std::vector<Variant> neighbours(std::string_view /*method*/, const Problem& /*problem*/,
                                          const Variant& /*variant*/) const {
    return {};
  }
  // Whether it is among either kind.
  virtual bool offers(std::string_view method, const Problem& problem, const Variant& variant) const {
    return std::ranges::count(variants(method, problem), variant) > 0;
  }
  // A device may turn out not to run it, and then throws a DeviceError.
  virtual BoundKernel bind_variant(std::string_view method, const Problem& problem, const Variant& /*variant*/) const {
    return bind(method, problem);
  }
};

// In order of preference.
using Backends = std::span<const Backend* const>;

}  // namespace nybble
