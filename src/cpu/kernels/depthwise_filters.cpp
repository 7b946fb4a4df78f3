#include "cpu/kernels/depthwise_filters.h"

#include "cpu/kernels/conv_epilogue.h"

namespace nybble::cpu {

FloatPanels depthwise_panel(const WeightShape& shape, DType dtype, const Routines& routines) {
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

DepthwiseFilters::DepthwiseFilters(const Problem& problem, const Routines& routines, Scratch& scratch)
    : routines_(routines),
      shape_(weight_shape(problem)),
      format_(problem.weights),
      stride_(round_up(shape_.rows, routines.lanes)) {
  if (format_ && format_->is_coded()) coded_.emplace(*format_, 1, routines_);
  if (!format_ || coded_ || format_->dtype != DType::float32)
    floats_ = scratch.add_shared<float>((shape_.taps + (coded_ ? coded_->block_length() : 0)) * stride_);
}

const float* DepthwiseFilters::floats(const Arguments& arguments, const Scratch& scratch) const {
  const std::byte* const source = arguments.inputs[Conv::kWeights];
  float* const floats = scratch.get(arguments, floats_);
  if (!format_) {
    pack_float_panels(FloatSource::dense(source, shape_), depthwise_panel(shape_, DType::float32, routines_),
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

}  // namespace nybble::cpu
