#include <optional>

#include "cpu/kernels/coded_panels.h"
#include "cpu/kernels/conv_cost.h"
#include "cpu/kernels/conv_epilogue.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu::depthwise {
namespace {

// The most output pixels that share one indirection table.
constexpr int64_t kLongestRun = 128;

// One panel as wide as all the channels: [taps][channels filled up to whole vectors].
FloatPanels single_panel(const WeightShape& shape, DType dtype, const Routines& routines) {
  return {{1, shape.rows, shape.rows}, shape.taps, routines.lanes, static_cast<int64_t>(size_of(dtype))};
}

const DepthwiseRoutine* sliding_routine(const Problem& problem, const Routines& routines) {
  const Conv& conv = std::get<Conv>(problem.op);
  if (conv.window.rank() == 0 || conv.window.dilations.back() != 1) return nullptr;
  for (const DepthwiseRoutine& routine : routines.windows.depthwise) {
    if (routine.kernel_width == conv.window.kernel.back() && routine.stride == conv.window.strides.back())
      return &routine;
  }
  return nullptr;
}

class Depthwise final : public Launch {
 public:
  // Without a sliding routine, each tap gets its own row of the table.
  Depthwise(const Problem& problem, const Target& target, const DepthwiseRoutine* sliding)
      : routines_(target.routines),
        sliding_(sliding),
        shape_(weight_shape(problem)),
        format_(problem.weights),
        stride_(round_up(shape_.rows, routines_.lanes)),
        multiplier_(shape_.rows / std::get<Conv>(problem.op).groups),
        geometry_(std::get<Conv>(problem.op).window, problem),
        epilogue_(problem, target),
        zeros_(shape_.rows),
        run_length_(std::min(geometry_.width().output, kLongestRun)),
        runs_per_line_(divide_up(geometry_.width().output, run_length_)),
        runs_(geometry_.output_lines() * runs_per_line_, run_length_ * shape_.size() / routines_.lanes,
              problem.threads),
        spreading_(geometry_.input_pixels(), shape_.rows, problem.threads),
        scratch_(problem.threads),
        table_(scratch_.add_private<const std::byte*>(table_rows() * table_columns(run_length_))) {
    scratch_.set_task_count(runs_.tasks());
    if (multiplier_ > 1) spread_ = scratch_.add_shared<float>(geometry_.input_pixels() * shape_.rows);
    if (format_ && format_->is_coded()) coded_.emplace(*format_, 1, routines_);
    if (!format_ || coded_ || format_->dtype != DType::float32) {
      float_weights_ = scratch_.add_shared<float>((shape_.taps + (coded_ ? coded_->block_length() : 0)) * stride_);
    }
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    const float* const weights = float_weights(arguments);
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
        routine.run({length, sources, table_rows(), weights, stride_, destination});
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

  // The weights are few, so those that are not float32 are widened or decoded whole on each run.
  const float* float_weights(const Arguments& arguments) const {
    const std::byte* const source = arguments.inputs[Conv::kWeights];
    float* const floats = scratch_.get(arguments, float_weights_);
    if (!format_) {
      pack_float_panels(FloatSource::dense(source, shape_), single_panel(shape_, DType::float32, routines_),
                        reinterpret_cast<std::byte*>(floats), 1);
      return floats;
    }
    const std::byte* const panels = source + panels_offset(shape_.rows);
    if (coded_) {
      coded_->decode(panels, shape_.rows, 0, shape_.taps, floats, stride_);
    } else if (format_->dtype == DType::float32) {
      return reinterpret_cast<const float*>(panels);
    } else {
      (format_->dtype == DType::float16 ? routines_.floats.widen_half : routines_.floats.widen_bfloat)(
          panels, shape_.taps * stride_, floats);
    }
    return floats;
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
  std::optional<WeightFormat> format_;
  std::optional<CodedPanels> coded_;
  int64_t stride_;
  int64_t multiplier_;
  Geometry geometry_;
  ConvEpilogue epilogue_;
  std::vector<float> zeros_;
  int64_t run_length_;
  int64_t runs_per_line_;
  Ranges runs_;
  Ranges spreading_;
  Scratch scratch_;
  Scratch::Private<const std::byte*> table_;
  Scratch::Shared<float> spread_;
  Scratch::Shared<float> float_weights_;
};

}  // namespace

bool supports(const Step& step, const Target& /*target*/) {
  const Conv* conv = as_float32_conv(step);
  if (conv == nullptr || conv->groups == 1 || step.reads[Conv::kWeights].type.shape[1] != 1) return false;
  return !step.weights || (step.weights->group == kWholeRow && fits_coded_panels(*step.weights));
}

// The other methods would leave most of each vector idle.
double cost(const Step& /*step*/, const Target& /*target*/) { return 0; }

PackedWeights pack(const Step& /*step*/, const Weights& weights, const Target& target, int threads) {
  if (weights.format.is_coded()) return pack_codes(weights, 1, false, target.routines, threads);
  return pack_floats(weights, single_panel(weights.format.shape, weights.format.dtype, target.routines), threads);
}

int64_t packed_bytes(const Step& step, const Target& target) {
  const WeightFormat& format = step.weights.value();
  return panels_offset(format.shape.rows) + (format.is_coded()
                                                 ? CodedPanels(format, 1, target.routines).bytes()
                                                 : single_panel(format.shape, format.dtype, target.routines).bytes());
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
