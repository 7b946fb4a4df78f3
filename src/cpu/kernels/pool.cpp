#include <array>

#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

// Keeps a task's indirection table in the level-1 cache.
constexpr int64_t kMostTableEntries = 1024;

// For each output coordinate, how many taps count towards an average.
std::vector<int64_t> counted_taps(const Geometry::Axis& axis, bool counts_pads) {
  const int64_t low = counts_pads ? -axis.before : 0;
  const int64_t high = axis.input + (counts_pads ? axis.after : 0);
  std::vector<int64_t> counts(axis.output);
  for (int64_t at = 0; at < axis.output; ++at) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t position = at * axis.stride + tap * axis.dilation - axis.before;
      counts[at] += position >= low && position < high ? 1 : 0;
    }
  }
  return counts;
}

class Pooling final : public Launch {
 public:
  Pooling(const Problem& problem, const Target& target)
      : routines_(target.routines),
        is_max_(std::get<Pool>(problem.op).kind == Pool::Kind::max),
        channels_(problem.outputs[0].shape.back()),
        geometry_(std::get<Pool>(problem.op).window, problem),
        padding_(channels_, is_max_ ? -kInfinity : 0),
        pixels_(geometry_.output_pixels(), geometry_.taps() * (divide_up(channels_, routines_.lanes) + 1),
                problem.threads, kMostTableEntries / geometry_.taps()),
        scratch_(problem.threads),
        table_(scratch_.add_private<const std::byte*>(geometry_.taps() * pixels_.per_task())),
        factors_(scratch_.add_private<float>(pixels_.per_task())) {
    scratch_.set_task_count(pixels_.tasks());
    for (size_t axis = 0; axis < counts_.size() && !is_max_; ++axis) {
      counts_[axis] =
          counted_taps(geometry_.axis(axis), std::get<Pool>(problem.op).kind == Pool::Kind::average_with_pads);
    }
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    const Pixels pixels(arguments.inputs[0], channels_ * int64_t{sizeof(float)}, padding_.data());
    pixels_.run([&](int64_t first, int64_t count, int slot) {
      const std::byte** const table = scratch_.get(arguments, table_, slot);
      geometry_.fill_table(pixels, first, count, table);
      float* const factors = is_max_ ? nullptr : scratch_.get(arguments, factors_, slot);
      if (factors != nullptr) fill_factors(first, count, factors);
      routines_.windows.pool(is_max_ ? Combine::max : Combine::sum, {table, count}, geometry_.taps(), count, channels_,
                             factors, arguments.output<float>() + first * channels_);
    });
  }

 private:
  void fill_factors(int64_t first, int64_t count, float* factors) const {
    const std::vector<int64_t>& depth = counts_[0];
    const std::vector<int64_t>& height = counts_[1];
    const std::vector<int64_t>& width = counts_[2];
    geometry_.for_each_line(first, count, [&](int64_t line, int64_t first_x, int64_t length, int64_t done) {
      const int64_t rows = depth[line / std::ssize(height) % std::ssize(depth)] * height[line % std::ssize(height)];
      for (int64_t i = 0; i < length; ++i) factors[done + i] = 1 / static_cast<float>(rows * width[first_x + i]);
    });
  }

  const Routines& routines_;
  bool is_max_;
  int64_t channels_;
  Geometry geometry_;
  std::vector<float> padding_;
  std::array<std::vector<int64_t>, kMostSpatialAxes> counts_;
  Ranges pixels_;
  Scratch scratch_;
  Scratch::Private<const std::byte*> table_;
  Scratch::Private<float> factors_;
};

}  // namespace

LaunchPtr bind_pool(const Problem& problem, const Target& target) { return std::make_unique<Pooling>(problem, target); }

}  // namespace nybble::cpu
