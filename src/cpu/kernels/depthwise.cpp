#include "cpu/kernels/conv_cost.h"
#include "cpu/kernels/conv_epilogue.h"
#include "cpu/kernels/depthwise_filters.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu::depthwise {
namespace {

// The most output pixels that share one indirection table.
constexpr int64_t kLongestRun = 128;

class Depthwise final : public Launch {
 public:
  // Without a sliding routine, each tap gets its own row of the table.
  Depthwise(const Problem& problem, const Target& target, const DepthwiseRoutine* sliding)
      : routines_(target.routines),
        sliding_(sliding),
        shape_(weight_shape(problem)),
        multiplier_(shape_.rows / std::get<Conv>(problem.op).groups / shape_.channels),
        geometry_(std::get<Conv>(problem.op).window, problem),
        epilogue_(problem, target),
        zeros_(shape_.rows),
        run_length_(std::min(geometry_.width().output, kLongestRun)),
        runs_per_line_(divide_up(geometry_.width().output, run_length_)),
        runs_(geometry_.output_lines() * runs_per_line_, run_length_ * shape_.size() / routines_.lanes,
              problem.threads),
        spreading_(geometry_.input_pixels(), shape_.rows, problem.threads),
        scratch_(problem.threads),
        filters_(problem, routines_, scratch_),
        table_(scratch_.add_private<const std::byte*>(table_rows() * table_columns(run_length_))) {
    scratch_.set_task_count(runs_.tasks());
    if (multiplier_ > 1) spread_ = scratch_.add_shared<float>(geometry_.input_pixels() * shape_.rows);
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    const float* const weights = filters_.floats(arguments, scratch_);
    const Pixels pixels(multiplier_ > 1 ? spread_channels(arguments) : arguments.input<float>(Conv::kX),
                        shape_.rows * int64_t{sizeof(float)}, zeros_.data());
    const DepthwiseRoutine& routine = sliding_ != nullptr ? *sliding_ : routines_.windows.depthwise[0];
    runs_.run([&](int64_t first, int64_t count, int slot) {
      const std::byte** const table = scratch_.get(arguments, table_, slot);
      for (int64_t run = first; run < first + count; ++run) {
        const int64_t line = run / runs_per_line_;
        const int64_t x = run % runs_per_line_ * run_length_;
        const int64_t length = std::min(run_length_, geometry_.width().output - x);
        const SourceTable sources = sliding_ != nullptr ? list_lines(pixels, line, x, length, table)
                                                        : list_taps(pixels, line, x, length, table);
        const Destination destination =
            epilogue_.destination(arguments, line * geometry_.width().output + x, 0, shape_.rows);
        routine.run({length, sources, table_rows(), weights, filters_.stride(), destination});
        epilogue_.activate(arguments, destination, length, 0);
      }
    });
  }

 private:
  int64_t table_rows() const { return sliding_ != nullptr ? geometry_.kernel_rows() : shape_.taps; }

  int64_t table_columns(int64_t length) const {
    const int64_t pixels = round_up(length, kDepthwisePixels);
    return sliding_ != nullptr ? (pixels - 1) * sliding_->stride + sliding_->kernel_width : pixels;
  }

  SourceTable list_lines(const Pixels& pixels, int64_t line, int64_t x, int64_t length, const std::byte** table) const {
    const Geometry::Axis& across = geometry_.width();
    const int64_t columns = table_columns(length);
    for (int64_t row = 0; row < table_rows(); ++row) {
      fill_line(pixels, geometry_.input_line(pixels, line, row), across.input, x * across.stride - across.before, 1,
                columns, table + row * columns);
    }
    return {table, columns};
  }

  // The routine reads a few entries past each row's end, and drops what it computes from them.
  SourceTable list_taps(const Pixels& pixels, int64_t line, int64_t x, int64_t length, const std::byte** table) const {
    geometry_.fill_table(pixels, line * geometry_.width().output + x, length, table);
    std::fill_n(table + shape_.taps * length, table_columns(length) - length, pixels.padding);
    return {table, length};
  }

  // Repeats each input channel, so that input and output channels pair off.
  const float* spread_channels(const Arguments& arguments) const {
    float* const spread = scratch_.get(arguments, spread_);
    const int64_t channels = shape_.rows / multiplier_;
    spreading_.run([&](int64_t first, int64_t count, int) {
      for (int64_t i = first * channels; i < (first + count) * channels; ++i) {
        std::fill_n(spread + i * multiplier_, multiplier_, arguments.input<float>(Conv::kX)[i]);
      }
    });
    return spread;
  }

  const Routines& routines_;
  const DepthwiseRoutine* sliding_;
  WeightShape shape_;
  int64_t multiplier_;
  Geometry geometry_;
  ConvEpilogue epilogue_;
  std::vector<float> zeros_;
  int64_t run_length_;
  int64_t runs_per_line_;
  Ranges runs_;
  Ranges spreading_;
  Scratch scratch_;
  DepthwiseFilters filters_;
  Scratch::Private<const std::byte*> table_;
  Scratch::Shared<float> spread_;
};

}  // namespace

bool supports(const Step& step, const Target& /*target*/) {
  const Conv* conv = as_float32_conv(step);
  if (conv == nullptr || conv->groups == 1 || step.reads[Conv::kWeights].type.shape[1] != 1) return false;
  return !step.weights || (step.weights->scale.group == kWholeRow && fits_coded_panels(*step.weights));
}

bool supports_small_groups(const Step& step, const Target& target) {
  const Conv* conv = as_float32_conv(step);
  if (conv == nullptr || conv->groups == 1 || !step.weights || step.weights->scale.group != kWholeRow) return false;
  const WeightShape& shape = step.weights->shape;
  return shape.channels > 1 && shape.rows == conv->groups * shape.channels && fits_coded_panels(*step.weights) &&
         sliding_routine(conv->window, shape.channels, target.routines) != nullptr;
}

// The other methods would leave most of each vector idle.
double cost(const Step& /*step*/, const Target& /*target*/) { return 0; }

PackedWeights pack(const Step& /*step*/, const Weights& weights, const Target& target, int threads) {
  if (weights.format.is_coded()) return pack_codes(weights, 1, false, target.routines, threads);
  return pack_floats(weights, depthwise_panel(weights.format.shape, weights.format.code.dtype, target.routines),
                     threads);
}

int64_t packed_bytes(const Step& step, const Target& target) {
  const WeightFormat& format = step.weights.value();
  return panels_offset(format.shape.rows) +
         (format.is_coded() ? CodedPanels(format, 1, target.routines).bytes()
                            : depthwise_panel(format.shape, format.code.dtype, target.routines).bytes());
}

bool can_slide(const Problem& problem, const Target& target) {
  return sliding_routine(problem, target.routines) != nullptr;
}

LaunchPtr bind_sliding(const Problem& problem, const Target& target) {
  return std::make_unique<Depthwise>(problem, target, sliding_routine(problem, target.routines));
}

LaunchPtr bind_general(const Problem& problem, const Target& target) {
  return std::make_unique<Depthwise>(problem, target, nullptr);
}

}  // namespace nybble::cpu::depthwise
