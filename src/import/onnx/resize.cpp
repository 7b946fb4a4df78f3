// Resize, one axis at a time, as a Gather or a Blend. With fixed sizes the indices and weights fold to constants.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "import/onnx/idioms.h"
#include "import/onnx/interpolation.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

std::string coordinate_mode(const Call& call) {
  return call.text("coordinate_transformation_mode", call.opset() < 11 ? "asymmetric" : "half_pixel");
}

bool crops(const Call& call) { return coordinate_mode(call) == "tf_crop_and_resize"; }
bool interpolates(const Call& call) { return call.choice("mode", {"nearest", "linear", "bilinear", "cubic"}) != 0; }
Term float_size(Builder& builder, const Dim& size) {
  return Term(builder, size_value(builder, size)).cast(DType::float32);
}

struct AxisChange {
  int64_t axis;
  Dim to;
  std::optional<Term> scale;   // Absent when the size says all.
  std::optional<Term> region;  // Its two ends, as shares of the axis.
};

class AxisResize {
 public:
  AxisResize(const Call& call, const Term& x, const AxisChange& change)
      : call_(call),
        x_(x),
        change_(change),
        size_(x.length(change.axis)),
        from_(float_size(x.builder(), size_)),
        to_(from_.size(change.to)),
        scale_(change.scale ? *change.scale : to_ / from_),
        position_(source_position()) {}

  Term result() const {
    const Term y = !interpolates(call_) ? take(nearest()) : blended();
    if (!change_.region) return y;
    return where(along_axis(is_within(position_, size_)), y, call_.real("extrapolation_value", 0));
  }

 private:
  bool is_cubic() const { return call_.text("mode", "") == "cubic"; }
  double cubic_slope() const { return call_.real("cubic_coeff_a", -0.75f); }
  Term take(const Term& index) const { return x_.gather(change_.axis, nearest_index(index, size_)); }
  Term along_axis(const Term& values) const {
    return values.reshape(chain({values.shape(), Dims(x_.rank() - change_.axis - 1, 1)}));
  }

  Term blended() const {
    const bool smooths = call_.flag("antialias");
    const bool excludes = call_.flag("exclude_outside") && (smooths || is_cubic());
    auto [index, weight] = smooths      ? smoothing_taps()
                           : is_cubic() ? cubic_taps(position_, cubic_slope())
                                        : linear_taps(position_);
    if (excludes) weight = where(is_within(index, size_), weight, 0.0);
    if (excludes || smooths) weight = weight / weight.reduce(Reduce::Kind::sum, 0);
    return x_.apply(Blend{change_.axis}, {nearest_index(index, size_), weight.cast(x_.dtype())});
  }

  // The kernel widens as the axis shrinks. A size that was rounded up makes it wider than the sizes say.
  Taps smoothing_taps() const {
    const bool may_be_rounded_up = change_.scale && call_.has_input(3);
    const Dim reach = (is_cubic() ? 2 : 1) * ceil_div(size_, max(change_.to, Dim(1))) + (may_be_rounded_up ? 1 : 0);
    const auto [index, gap] = neighbours(position_, reach);
    const Term distance = gap * min(scale_, 1.0);
    return {index, is_cubic() ? cubic_weight(min(distance, 2.0), cubic_slope()) : max(1.0 - distance, 0.0)};
  }

  // Where in the input each output position lies.
  Term source_position() const {
    const std::string mode = coordinate_mode(call_);
    const Term index = positions(x_.builder(), change_.to).cast(DType::float32);
    if (mode == "asymmetric") return index / scale_;
    const Term has_extent = 1.0 < to_;
    const Term last = from_ - 1.0;
    if (mode == "align_corners") return where(has_extent, index * last / (to_ - 1.0), 0.0);
    if (change_.region) {
      const Term start = change_.region->at(0, 0);
      const Term end = change_.region->at(0, 1);
      return where(has_extent, start * last + index * (end - start) * last / (to_ - 1.0), (start + end) * 0.5 * last);
    }
    const Term centre = (index + 0.5) / scale_;
    if (mode == "tf_half_pixel_for_nn") return centre;
    const Term half_pixel = centre - 0.5;
    if (mode == "half_pixel") return half_pixel;
    if (mode == "pytorch_half_pixel") return where(has_extent, half_pixel, 0.0);
    if (mode != "half_pixel_symmetric")
      fail("the coordinate_transformation_mode '{}' is not supported.", printable(mode));
    const Term unrounded = change_.scale ? from_ * scale_ : to_;
    return half_pixel + from_ * 0.5 * (1.0 - to_ / unrounded);
  }

  Term nearest() const {
    const Term down = position_.apply(Function::floor);
    const Term up = position_.apply(Function::ceil);
    if (call_.opset() < 11) return where(scale_ < 1.0, up, down);
    const std::vector choices = {(position_ - 0.5).apply(Function::ceil), (position_ + 0.5).apply(Function::floor),
                                 down, up};
    return choices[call_.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})];
  }

  const Call& call_;
  Term x_;
  const AxisChange& change_;
  Dim size_;
  Term from_;
  Term to_;
  Term scale_;
  Term position_;
};

// floor(size * scale). The usual scales, such as 2 and 0.5, keep it a formula in the input's size.
Dim scaled_size(const Dim& size, const Term& scale) {
  constexpr int64_t kDenominator = 64;
  if (const std::optional<double> known = constant_scalar(scale.builder(), scale.id())) {
    const double numerator = *known * kDenominator;
    if (numerator == std::floor(numerator) && numerator > 0 && numerator <= kLongestAxis) {
      return floor_div(size * static_cast<int64_t>(numerator), kDenominator);
    }
  }
  return read_size(scale.builder(), (scale.size(size) * scale).id());
}

std::vector<AxisChange> changes_by_scales(const Call& call, const Shape& axes, const Dims& shape) {
  Builder& builder = call.builder();
  const Attribute* listed = call.find("scales", Attribute::Kind::floats);
  const Term scales = listed != nullptr
                          ? Term(builder, builder.constant(Tensor::from(listed->floats, {std::ssize(listed->floats)})))
                          : call.term(call.opset() < 11 ? 1 : 2);
  if (scales.shape() != Dims{std::ssize(axes)}) fail("it needs a scale or a size for each of {} axes.", axes.size());
  std::vector<AxisChange> changes;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Term scale = scales.at(0, i);
    changes.push_back({axes[i], scaled_size(shape[axes[i]], scale), scale});
  }
  return changes;
}

std::vector<AxisChange> changes_by_sizes(const Call& call, const Shape& axes, const Dims& shape) {
  enum Policy : uint8_t { kStretch, kNotLarger };
  Builder& builder = call.builder();
  const Dims sizes = builder.read_sizes(call.input(3));
  if (sizes.size() != axes.size()) fail("it needs a scale or a size for each of {} axes.", axes.size());
  const size_t policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::optional<Term> shared;
  for (size_t i = 0; i < axes.size() && policy != kStretch; ++i) {
    const Term scale = float_size(builder, sizes[i]) / float_size(builder, shape[axes[i]]);
    shared = policy == kNotLarger ? min(scale, shared.value_or(scale)) : max(scale, shared.value_or(scale));
  }
  std::vector<AxisChange> changes;
  changes.reserve(axes.size());
  for (size_t i = 0; i < axes.size(); ++i)
    changes.push_back(
        {axes[i], shared ? read_size(builder, (shared->size(shape[axes[i]]) * *shared + 0.5).id()) : sizes[i], shared});
  return changes;
}

Values import_resize(const Call& call) {
  Builder& builder = call.builder();
  const Term given = call.term(0);
  constexpr size_t kNoInput = SIZE_MAX;
  const std::optional<AxisList> named = call.axes(kNoInput, given.rank());
  const Shape axes = named ? named->constant().value() : all_axes(given.rank());
  const bool has_sizes = call.has_input(3) && product(call.term(3).shape()) != 0;
  std::vector<AxisChange> changes = (has_sizes ? changes_by_sizes : changes_by_scales)(call, axes, given.shape());

  const bool blends_integers = interpolates(call) && !is_float(given.dtype());
  Term x = blends_integers ? given.cast(DType::float32) : given;
  // An outer axis goes while the image is large, since its gathers copy whole lines: first if it shrinks, or else last.
  Shape order = all_axes(changes.size());
  const auto growing = std::ranges::stable_partition(
      order, [&](int64_t i) { return changes[i].to.typical() < given.length(changes[i].axis).typical(); });
  std::ranges::reverse(growing);
  for (const int64_t i : order) {
    AxisChange& change = changes[i];
    if (crops(call)) change.region = call.term(1).cast(DType::float32).reshape({2, std::ssize(changes)}).at(1, i);
    // A scale a little above 1 keeps the size, but still moves the samples.
    const bool has_scale = change.scale && constant_scalar(builder, change.scale->id()).value_or(1) != 1;
    if (change.to != x.length(change.axis) || has_scale || change.region) x = AxisResize(call, x, change).result();
  }
  return {(blends_integers ? x.apply(Function::round).cast(given.dtype()) : x).id()};
}

}  // namespace

Operators resize_operators() { return {{"Resize", import_resize}, {"Upsample", import_resize}}; }

}  // namespace nybble::onnx
