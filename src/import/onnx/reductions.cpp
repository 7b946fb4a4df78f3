#include <algorithm>

#include "base/elements.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

using Kind = Reduce::Kind;

// One ONNX reduction, which may take several steps over the same axes.
class Reduction {
 public:
  explicit Reduction(const Call& call) : call_(call), builder_(call.builder()), x_(call.input(0)) {
    axes_ = call.axes(1, builder_.rank(x_)).value_or(Shape());
    if (axes_.empty() && !call.flag("noop_with_empty_axes")) axes_ = all_axes(builder_.rank(x_));
    std::ranges::sort(axes_);
  }

  ValueId x() const { return x_; }

  // Keeps the axes, and takes each run of neighbouring ones at once.
  ValueId reduce(Kind kind, ValueId value) const {
    for (size_t end = axes_.size(); end > 0;) {
      size_t first = end - 1;
      while (first > 0 && axes_[first - 1] + 1 == axes_[first]) --first;
      value = builder_.add(Reduce{kind, axes_[first], static_cast<int64_t>(end - first)}, {value});
      end = first;
    }
    return value;
  }

  Values finish(ValueId value) const {
    if (call_.flag("keepdims", true)) return {value};
    Dims shape = builder_.shape(value);
    std::for_each(axes_.rbegin(), axes_.rend(), [&](int64_t axis) { shape.erase(shape.begin() + axis); });
    return {builder_.reshape(value, shape)};
  }

 private:
  const Call& call_;
  Builder& builder_;
  ValueId x_;
  Shape axes_;
};

template <Kind How>
Values import_reduce(const Call& call) {
  const Reduction reduction(call);
  return reduction.finish(reduction.reduce(How, reduction.x()));
}

Values import_l1(const Call& call) {
  const Reduction reduction(call);
  return reduction.finish(reduction.reduce(Kind::sum, call.builder().apply(Function::abs, {reduction.x()})));
}

Values import_sum_square(const Call& call) {
  const Reduction reduction(call);
  return reduction.finish(
      reduction.reduce(Kind::sum, call.builder().apply(Function::multiply, {reduction.x(), reduction.x()})));
}

Values import_log_sum_exp(const Call& call) {
  Builder& builder = call.builder();
  const Reduction reduction(call);
  const DType dtype = builder.dtype(reduction.x());
  const ValueId x = is_float(dtype) ? reduction.x() : builder.cast(reduction.x(), DType::float64);
  // An infinite shift would turn the other terms into NaN.
  constexpr float kLargest = std::numeric_limits<float>::max();
  const ValueId shift =
      builder.add(Elementwise{Function::clamp, -kLargest, kLargest}, {reduction.reduce(Kind::max, x)});
  const ValueId sum =
      reduction.reduce(Kind::sum, builder.apply(Function::exp, {builder.apply(Function::subtract, {x, shift})}));
  return reduction.finish(
      builder.cast(builder.apply(Function::add, {builder.apply(Function::log, {sum}), shift}), dtype));
}

template <Kind First, Kind Last>
Values import_arg(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const int64_t axis = resolve_axis(call.integer("axis", 0), builder.rank(x));
  const ValueId index = builder.add(Reduce{call.flag("select_last_index") ? Last : First, axis}, {x});
  Dims shape = builder.shape(index);
  if (!call.flag("keepdims", true)) shape.erase(shape.begin() + axis);
  return {builder.reshape(index, shape)};
}

template <bool Log>
Values import_softmax(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const Dims shape = builder.shape(x);
  const int64_t last = builder.rank(x) - 1;
  const int64_t axis = resolve_axis(call.integer("axis", call.opset() < 13 ? 1 : -1), last + 1);
  if (call.opset() >= 13)
    return {builder.move_axis(builder.add(Softmax{Log}, {builder.move_axis(x, axis, last)}), last, axis)};
  Dims rows(shape.begin(), shape.begin() + axis);
  rows.push_back(product(std::span(shape).subspan(axis)));
  return {builder.reshape(builder.add(Softmax{Log}, {builder.reshape(x, rows)}), shape)};
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", import_arg<Kind::first_argmax, Kind::last_argmax>},
      {"ArgMin", import_arg<Kind::first_argmin, Kind::last_argmin>},
      {"LogSoftmax", import_softmax<true>},
      {"ReduceL1", import_l1},
      {"ReduceL2",
       [](const Call& call) { return Values{call.builder().apply(Function::sqrt, import_sum_square(call))}; }},
      {"ReduceLogSum",
       [](const Call& call) { return Values{call.builder().apply(Function::log, import_reduce<Kind::sum>(call))}; }},
      {"ReduceLogSumExp", import_log_sum_exp},
      {"ReduceMax", import_reduce<Kind::max>},
      {"ReduceMean", import_reduce<Kind::mean>},
      {"ReduceMin", import_reduce<Kind::min>},
      {"ReduceProd", import_reduce<Kind::product>},
      {"ReduceSum", import_reduce<Kind::sum>},
      {"ReduceSumSquare", import_sum_square},
      {"Softmax", import_softmax<false>},
  };
}

}  // namespace nybble::onnx
