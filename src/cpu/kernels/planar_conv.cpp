// A convolution to a few channels, with lanes along the width. A task takes a strip of columns down some lines. It
// splits each input line into a plane for each channel, and keeps those while the kernel covers them.
#include <algorithm>

#include "cpu/kernels/conv_cost.h"
#include "cpu/kernels/conv_epilogue.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu::planar_conv {
namespace {

constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kMostKernelRows = 32;
constexpr int64_t kWidestKernel = 1024;
// The planes under the kernel should stay in the level-1 cache.
constexpr int64_t kPlaneFloats = 6144;
constexpr int64_t kWidestStrip = 1024;

int64_t overlap_of(const Geometry::Axis& across) { return (across.kernel - 1) * across.dilation; }

class PlanarConv final : public Launch {
 public:
  PlanarConv(const Problem& problem, const Target& target)
      : routines_(target.routines),
        shape_(weight_shape(problem)),
        geometry_(std::get<Conv>(problem.op).window, problem),
        epilogue_(problem, target),
        strip_width_(choose_strip_width()),
        plane_stride_(strip_width_ + round_up(overlap_of(geometry_.width()), routines_.lanes)),
        pieces_(divide_up(geometry_.width().output, strip_width_) * geometry_.output_lines(),
                strip_width_ * shape_.size() / routines_.lanes, problem.threads),
        scratch_(problem.threads),
        planes_(scratch_.add_private<float>(geometry_.kernel_rows() * line_floats())),
        sums_(scratch_.add_private<float>(shape_.rows * strip_width_)),
        results_(scratch_.add_private<float>(shape_.rows * strip_width_)) {
    scratch_.set_task_count(pieces_.tasks());
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    pieces_.run([&](int64_t first, int64_t count, int slot) {
      HeldLines held;
      for (int64_t piece = first; piece < first + count; ++piece) {
        const int64_t line = piece % geometry_.output_lines();
        if (line == 0) held.count = 0;
        run_piece(arguments, line, piece / geometry_.output_lines() * strip_width_, held, slot);
      }
    });
  }

 private:
  // Which input line each set of planes holds. Null is the padding.
  struct HeldLines {
    std::array<const std::byte*, kMostKernelRows> lines{};
    int64_t count = 0;
  };

  int64_t choose_strip_width() const {
    const int64_t step = int64_t{kPlanarVectors} * routines_.lanes;
    const int64_t fitting = kPlaneFloats / std::max<int64_t>(geometry_.kernel_rows() * shape_.channels, 1);
    const int64_t width = std::max<int64_t>(geometry_.width().output, 1);
    return round_up(divide_up(width, divide_up(width, std::clamp(fitting, 2 * step, kWidestStrip))), step);
  }

  int64_t line_floats() const { return shape_.channels * plane_stride_; }

  void run_piece(const Arguments& arguments, int64_t line, int64_t x, HeldLines& held, int slot) const {
    const Pixels pixels(arguments.inputs[Conv::kX], shape_.channels * kFloat, nullptr);
    std::array<const std::byte*, kMostKernelRows> all_wanted;
    const std::span wanted = std::span(all_wanted).first(geometry_.kernel_rows());
    for (int64_t row = 0; row < std::ssize(wanted); ++row) wanted[row] = geometry_.input_line(pixels, line, row);

    float* const planes = scratch_.get(arguments, planes_, slot);
    std::array<const float*, kMostKernelRows> covered;
    for (int64_t row = 0; row < std::ssize(wanted); ++row) {
      const std::span lines = std::span(held.lines).first(held.count);
      int64_t place = std::ranges::find(lines, wanted[row]) - lines.begin();
      if (place == held.count) {
        const auto is_spent = [&](const std::byte* other) { return std::ranges::count(wanted, other) == 0; };
        place = std::ranges::find_if(lines, is_spent) - lines.begin();
        held.count = std::max(held.count, place + 1);
        held.lines[place] = wanted[row];
        split_line(wanted[row], x - geometry_.width().before, planes + place * line_floats());
      }
      covered[row] = planes + place * line_floats();
    }

    const int64_t length = std::min(strip_width_, geometry_.width().output - x);
    const Destination to = epilogue_.destination(arguments, line * geometry_.width().output + x, 0, shape_.rows);
    float* const sums = scratch_.get(arguments, sums_, slot);
    routines_.floats.multiply_planes({.lines = covered.data(),
                                      .kernel_rows = geometry_.kernel_rows(),
                                      .kernel_width = geometry_.width().kernel,
                                      .dilation = geometry_.width().dilation,
                                      .channels = shape_.channels,
                                      .plane_stride = plane_stride_,
                                      .length = length,
                                      .weights = to.factors + panels_offset(shape_.rows) / kFloat,
                                      .sums = sums,
                                      .sum_stride = strip_width_},
                                     to);
    write(sums, length, scratch_.get(arguments, results_, slot), to);
    epilogue_.activate(arguments, to, length, 0);
  }

  // The planes begin at column `first`, which may be in the padding.
  void split_line(const std::byte* line, int64_t first, float* planes) const {
    const int64_t begin = line != nullptr ? std::clamp<int64_t>(-first, 0, plane_stride_) : plane_stride_;
    const int64_t end = std::clamp(geometry_.width().input - first, begin, plane_stride_);
    for (float* plane = planes; plane < planes + line_floats(); plane += plane_stride_) {
      std::fill(plane, plane + begin, 0.0f);
      std::fill(plane + end, plane + plane_stride_, 0.0f);
    }
    if (begin == end) return;
    const auto* const source = reinterpret_cast<const float*>(line) + (first + begin) * shape_.channels;
    transpose(source, shape_.channels, end - begin, shape_.channels, planes + begin, plane_stride_);
  }

  void transpose(const float* source, int64_t source_stride, int64_t rows, int64_t columns, float* target,
                 int64_t target_stride) const {
    if ((source_stride == 1 && columns == 1) || (target_stride == 1 && rows == 1)) {
      std::copy_n(source, rows * columns, target);
      return;
    }
    routines_.rows.copy(kFloat, {columns, rows, 1, source_stride, target_stride, 1},
                        reinterpret_cast<const std::byte*>(source), reinterpret_cast<std::byte*>(target));
  }

  void write(const float* sums, int64_t length, float* results, const Destination& to) const {
    transpose(sums, strip_width_, shape_.rows, length, results, shape_.rows);
    Runs runs = {.count = length * shape_.rows, .y = results, .a = results, .b = to.residual};
    if (to.residual != nullptr) routines_.rows.elementwise({Function::add}, runs);
    runs.y = to.y;
    routines_.rows.elementwise({Function::clamp, to.low, to.high}, runs);
  }

  const Routines& routines_;
  WeightShape shape_;
  Geometry geometry_;
  ConvEpilogue epilogue_;
  int64_t strip_width_;
  int64_t plane_stride_;
  Ranges pieces_;  // Each is one line of one strip.
  Scratch scratch_;
  Scratch::Private<float> planes_;
  Scratch::Private<float> sums_;
  Scratch::Private<float> results_;
};

}  // namespace

bool supports(const Step& step, const Target& target) {
  if (!float_conv::can_pack_rows(step)) return false;
  const Window& window = std::get<Conv>(step.op).window;
  const WeightShape& shape = step.weights.value().shape;
  return shape.rows <= target.routines.lanes / 2 && shape.channels > 0 && window.strides.back() == 1 &&
         shape.taps / window.kernel.back() <= kMostKernelRows &&
         window.kernel.back() * window.dilations.back() <= kWidestKernel;
}

// The other methods' costs take no account of idle lanes, so this is theirs times its share of their time.
double cost(const Step& step, const Target& target) {
  constexpr double kSplitting = 8;  // Of an input, in multiply-adds.
  const WeightShape& shape = step.weights.value().shape;
  const Dims& output = step.writes[0].type.shape;
  const double width = size_or_typical(output[output.size() - 2]);
  const double lanes = target.routines.lanes;
  const double for_each_input = static_cast<double>(shape.rows * shape.taps) + (shape.channels > 1 ? kSplitting : 0);
  const double share = for_each_input / (lanes * static_cast<double>(shape.taps));
  return float_conv::cost(step, target) * share * (1 + kPlanarVectors * lanes / 2 / width);
}

LaunchPtr bind(const Problem& problem, const Target& target) { return std::make_unique<PlanarConv>(problem, target); }

}  // namespace nybble::cpu::planar_conv
