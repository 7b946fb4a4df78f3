#include "runtime/device/device_binder.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/device/half_storage.h"
#include "runtime/device/piecewise_launch.h"

namespace nybble::runtime {
namespace {

class DeviceBinder {
 public:
  DeviceBinder(DevicePlatform& platform, std::span<BoundStep> steps)
      : platform_(platform), steps_(steps), is_whole_(steps.size()) {}

  DeviceBinding run(const Plan& plan, size_t segment, int64_t largest_bytes) {
    for (size_t index = 0; index < steps_.size(); ++index) {
      BoundStep& bound = steps_[index];
      if (bound.backend != &platform_.backend()) {
        bound.kernel = bound.backend->bind(bound.step->method, bound.problem);
        continue;
      }
      if (const auto* attention = std::get_if<CachedAttention>(&bound.step->op))
        bound.problem.cache_dtype = platform_.cache_layout().of_layer(attention->layer).dtype;
      result_.largest_operand = std::max(result_.largest_operand, largest_operand_bytes(bound.problem));
      or_move(index, [&] { cut(index, largest_bytes); });
    }
    // A step that moves may change its neighbours' types.
    for (size_t moved = SIZE_MAX; std::exchange(moved, result_.moved.size()) != moved;) {
      if (platform_.options().precision == Precision::low) store_as_halves(plan, segment, steps_, is_whole_);
      compile_together();
      for (size_t index = 0; index < steps_.size(); ++index) {
        BoundStep& bound = steps_[index];
        if (is_whole_[index])
          or_move(index, [&] { bound.kernel = platform_.backend().bind(bound.step->method, bound.problem); });
      }
    }
    for (const auto& [index, cause] : result_.moved) bind_on_host(steps_[index]);
    return std::move(result_);
  }

 private:
  static bool is_tied_to_device(const Step& step) { return step.weights || keeps_state(step.op); }

  void compile_together() const {
    std::vector<std::pair<std::string_view, const Problem*>> problems;
    for (size_t index = 0; index < steps_.size(); ++index) {
      if (is_whole_[index]) problems.emplace_back(steps_[index].step->method, &steps_[index].problem);
    }
    platform_.backend().prepare(problems);
  }

  // What may not move makes do with larger pieces.
  void cut(size_t index, int64_t largest_bytes) {
    BoundStep& bound = steps_[index];
    const int64_t largest_buffer = platform_.arena_rules().buffer_bytes;
    std::vector<Piece> pieces;
    try {
      if (largest_operand_bytes(bound.problem) > largest_bytes) pieces = cut_into_pieces(bound.problem, largest_bytes);
    } catch (const DeviceError&) {
      const bool must_stay = is_tied_to_device(*bound.step) || platform_.options().no_fallback;
      if (!must_stay || largest_bytes >= largest_buffer) throw;
      return cut(index, std::min(2 * largest_bytes + 1, largest_buffer));
    }
    is_whole_[index] = pieces.empty();
    if (!pieces.empty()) result_.piece_bytes = std::max(result_.piece_bytes, bind_in_pieces(platform_, bound, pieces));
  }

  void or_move(size_t index, FunctionRef<void()> bind) {
    try {
      bind();
    } catch (const DeviceError& error) {
      const Step& step = *steps_[index].step;
      if (is_tied_to_device(step))
        fail("node '{}': {}. Use {}, or --backend cpu.", printable(step.name), error.what(),
             platform_.cache_layout().layers.empty() ? "smaller inputs" : "a smaller --chunk");
      if (platform_.options().no_fallback)
        fail("node '{}': {}. Leave out --no-fallback to run it on the CPU.", printable(step.name), error.what());
      is_whole_[index] = false;
      result_.moved[index] = error.what();
    }
  }

  void bind_on_host(BoundStep& bound) const {
    for (const Backend* backend : platform_.host_backends()) {
      if (const std::optional<Choice> choice = backend->choose(*bound.step)) {
        bound.backend = backend;
        bound.kernel = backend->bind(choice->method, bound.problem);
        bound.is_makeshift = true;
        return;
      }
    }
  }

  DevicePlatform& platform_;
  std::span<BoundStep> steps_;
  std::vector<bool> is_whole_;  // It runs on the device, in one piece.
  DeviceBinding result_;
};

}  // namespace

DeviceBinding bind_with_device(DevicePlatform& platform, const Plan& plan, size_t segment, std::span<BoundStep> steps,
                               int64_t largest_bytes) {
  return DeviceBinder(platform, steps).run(plan, segment, largest_bytes);
}

}  // namespace nybble::runtime
