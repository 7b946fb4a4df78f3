#include "cpu/kernels/depthwise_filters.h"

#include "cpu/kernels/conv_epilogue.h"

namespace nybble::cpu {

FloatPanels depthwise_panel(const WeightShape& shape, DType dtype, const Routines& routines) {
  return {{1, shape.rows, shape.rows}, shape.depth(), routines.lanes, static_cast<int64_t>(size_of(dtype))};
}

const DepthwiseRoutine* sliding_routine(const Window& window, int64_t group, const Routines& routines) {
  if (window.rank() == 0 || window.dilations.back() != 1) return nullptr;
  for (const DepthwiseRoutine& routine : routines.windows.depthwise) {
    if (routine.kernel_width == window.kernel.back() && routine.stride == window.strides.back() &&
        routine.group == group)
      return &routine;
  }
  return nullptr;
}

const DepthwiseRoutine* sliding_routine(const Problem& problem, const Routines& routines) {
  return sliding_routine(std::get<Conv>(problem.op).window, weight_shape(problem).channels, routines);
}

DepthwiseFilters::DepthwiseFilters(const Problem& problem, const Routines& routines, Scratch& scratch)
    : routines_(routines),
      shape_(weight_shape(problem)),
      format_(problem.weights),
      stride_(round_up(shape_.rows, routines.lanes)) {
  if (format_ && format_->is_coded()) coded_.emplace(*format_, 1, routines_);
  if (!format_ || coded_ || format_->code.dtype != DType::float32)
    floats_ = scratch.add_shared<float>((shape_.depth() + (coded_ ? coded_->block_length() : 0)) * stride_);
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
    coded_->decode(panels, shape_.rows, 0, shape_.depth(), floats, stride_);
  } else if (format_->code.dtype == DType::float32) {
    return reinterpret_cast<const float*>(panels);
  } else {
    (format_->code.dtype == DType::float16 ? routines_.floats.widen_half : routines_.floats.widen_bfloat)(
        panels, shape_.depth() * stride_, floats);
  }
  return floats;
}

}  // namespace nybble::cpu
