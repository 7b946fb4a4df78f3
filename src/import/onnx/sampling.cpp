// Operators that read an image between its pixels.
#include <array>

#include "base/shape.h"
#include "import/onnx/idioms.h"
#include "import/onnx/interpolation.h"
#include "import/onnx/window.h"

namespace nybble::onnx {
namespace {

void require_space(const Term& x) {
  if (x.rank() < 3 || x.rank() > int64_t{kMostSpatialAxes} + 2)
    fail("its input {} must have 1 to {} spatial axes.", dims_text(x.shape()), kMostSpatialAxes);
}

// Every combination of the axes' taps, as rows of [images, space..., channels]. Each axis of the space gives them a
// leading axis. The rest are those of the positions, to which the numbers of the images broadcast.
Taps combined(const Term& images, const Term& number, const std::vector<Taps>& axes) {
  const Dims shape = images.shape();
  const Dims pixels = before_axis(shape, images.rank() - 1);
  images.builder().assume().require(is_less(product(pixels), int64_t{INT32_MAX}), "{} has too many pixels.", {shape});
  const auto stride = [&](const Term& index, int64_t axis) {
    const Dim rows = product(from_axis(pixels, axis + 1));
    return rows == 1 ? index : index * index.size(rows);
  };
  std::optional<Taps> all;
  for (int64_t axis = 0; axis < std::ssize(axes); ++axis) {
    const auto spread = [&](const Term& taps) {
      return taps.reshape(chain({{taps.length(0)}, Dims(axes.size() - 1 - axis, 1), from_axis(taps.shape(), 1)}));
    };
    Term index = stride(nearest_index(axes[axis].index, shape[axis + 1]), axis + 1);
    if (!all && shape[0] != 1) index = index + stride(number.cast(DType::int32), 0);
    const Taps own = {spread(index), spread(axes[axis].weight)};
    all = all ? Taps{all->index + own.index, all->weight * own.weight} : own;
  }
  return all.value();
}

Term pixels_of(const Term& images) {
  return images.reshape({product(before_axis(images.shape(), images.rank() - 1)), images.shape().back()});
}

// Sums over the taps' first axes, and gives the others and then the channels.
Term blended(const Term& images, const Taps& taps, int64_t summed_axes) {
  const Dims shape = taps.index.shape();
  const Dims kept = from_axis(shape, summed_axes);
  const Dims flat = {product(before_axis(shape, summed_axes)), product(kept)};
  return pixels_of(images)
      .apply(Blend{0}, {taps.index.reshape(flat), taps.weight.expand(shape).reshape(flat)})
      .reshape(chain({kept, {images.shape().back()}}));
}

Taps with_zeros_outside(const Taps& taps, const Dim& size) {
  return {taps.index, where(is_within(taps.index, size), taps.weight, 0.0)};
}

// Between the edges of the image, or the centres of its outer pixels.
Term reflected(const Term& position, const Dim& size, bool aligns_corners) {
  const double low = aligns_corners ? 0 : -0.5;
  const Term span = position.size(aligns_corners ? max(size - 1, Dim(1)) : size);
  return span - ((position - low) % (span * 2.0) - span).apply(Function::abs) + low;
}

// `share` is -1 and 1 at the two sides.
Taps grid_taps(const Call& call, const Term& share, const Dim& size) {
  enum Padding : uint8_t { kZeros, kBorder, kReflection };
  enum Mode : uint8_t { kLinear, kNearest, kCubic, kModeCount };
  const size_t padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const size_t mode =
      call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "nearest", "bicubic"}) % kModeCount;
  const bool aligns_corners = call.flag("align_corners");
  const Term position =
      aligns_corners ? (share + 1.0) / 2.0 * share.size(size - 1) : ((share + 1.0) * share.size(size) - 1.0) / 2.0;
  const Term single = position.with_axis(0);
  Taps taps = {single.apply(Function::round), single.filled(1, single.shape())};
  if (mode != kNearest) taps = mode == kCubic ? cubic_taps(position, -0.75) : linear_taps(position);
  if (padding == kReflection) taps.index = reflected(taps.index, size, aligns_corners);
  return padding == kZeros ? with_zeros_outside(taps, size) : taps;
}

// The grid lists its coordinates from the last axis to the first.
Values import_grid_sample(const Call& call) {
  const Term x = call.term(0);
  require_space(x);
  const int64_t last = x.rank() - 1;
  const Term grid = call.term(1, x.rank());
  std::vector<Taps> taps;
  for (int64_t axis = 2; axis <= last; ++axis)
    taps.push_back(grid_taps(call, grid.at(last, last - axis), x.length(axis)));
  const Term images = x.cast(grid.dtype()).move_axis(1, last);
  const Term y = blended(images, combined(images, positions(call.builder(), x.length(0), 0, last), taps), last - 1);
  return {y.move_axis(last, 1).cast(x.dtype()).id()};
}

Values import_affine_grid(const Call& call) {
  const Term matrices = call.term(0, 3);
  const Dims size = call.builder().read_sizes(call.input(1));
  if (size.size() != 4 && size.size() != 5) fail("its size must have 4 or 5 entries.");
  const Dims space = from_axis(size, 2);
  const auto rank = std::ssize(space);
  const auto column = [&](int64_t index) {
    return matrices.at(2, index).reshape(chain({{matrices.length(0)}, Dims(rank, 1), {rank}}));
  };
  Term grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Term twice = positions(call.builder(), space[axis], axis, rank + 1).cast(matrices.dtype()) * 2.0;
    const Term share = call.flag("align_corners") ? twice / twice.size(max(space[axis] - 1, Dim(1)))
                                                  : (twice + 1.0) / twice.size(space[axis]);
    grid = grid + (share - 1.0) * column(rank - 1 - axis);
  }
  return {grid.id()};
}

// One side of a region.
struct RegionAxis {
  Term start;
  Term bin;  // Its length.
  int64_t bins;
  Dim samples;  // In each bin.
};

// `box` is x, y, x, y.
RegionAxis region_axis(const Call& call, const Term& box, int64_t coordinate) {
  const int64_t bins = call.integer(coordinate == 0 ? "output_width" : "output_height", 1);
  const bool has_half_pixels =
      call.opset() >= 16 && call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const auto edge = [&](int64_t index) {
    return box.part(0, index, 1) * call.real("spatial_scale", 1) - (has_half_pixels ? 0.5 : 0.0);
  };
  const Term start = edge(coordinate);
  const Term extent = edge(coordinate + 2) - start;
  const Term bin = (has_half_pixels ? extent : max(extent, 1.0)) / start.size(bins);
  const int64_t listed = call.integer("sampling_ratio", 0);
  return {start, bin, bins,
          listed > 0 ? listed : max(read_size(box.builder(), bin.apply(Function::ceil).id()), Dim(1))};
}

// Positions are [samples down, samples across, bins down, bins across]. They are written out, which makes one long run.
std::vector<Taps> region_taps(const Call& call, const Term& box, const Dims& images) {
  const std::array axes = {region_axis(call, box, 1), region_axis(call, box, 0)};
  const Dims shape = {axes[0].samples, axes[1].samples, axes[0].bins, axes[1].bins};
  const auto count = [&](int64_t axis) { return positions(box.builder(), shape[axis], axis, 4).cast(box.dtype()); };
  std::vector<Taps> taps;
  for (const int64_t axis : {0, 1}) {
    const Term steps = count(axis + 2) + (count(axis) + 0.5) / box.size(shape[axis]);
    const Term position = axes[axis].start + steps.expand(shape) * axes[axis].bin;
    const Dim& size = images[axis + 1];
    // A region of no extent has no samples unless their number is listed.
    Term counts = both(-1.0 <= position, position <= box.size(size));
    if (call.integer("sampling_ratio", 0) <= 0) counts = both(counts, 0.0 < axes[axis].bin);
    const auto [index, weight] = linear_taps(clamped(position, 0.0, box.size(size - 1)));
    taps.push_back({index, where(counts, weight, 0.0)});
  }
  return taps;
}

// One region at a time, since each may have its own number of samples.
Values import_roi_align(const Call& call) {
  const Term images = call.term(0, 4).move_axis(1, 3);
  const bool takes_largest = call.choice("mode", {"avg", "max"}) == 1;
  const Values regions = {call.term(1, 2).id(),
                          checked_indices(call.builder(), call.term(2, 1).id(), images.length(0))};
  const Values outputs = add_scan(call.builder(), {}, regions, [&](Subgraph& body, const Values&, const Values& items) {
    const Term box(body.builder(), items[0]);
    const Term seen(body.builder(), body.capture(images.id()));
    const Taps taps = combined(seen, {body.builder(), items[1]}, region_taps(call, box, images.shape()));
    constexpr int64_t kTapAndSampleAxes = 4;
    if (takes_largest) {
      const Term samples = pixels_of(seen).gather(0, taps.index) * taps.weight.with_axis(taps.weight.rank());
      const Term largest = samples.reduce(Reduce::Kind::max, 0, kTapAndSampleAxes);
      return Turn{.slices = {largest.reshape(from_axis(largest.shape(), kTapAndSampleAxes)).id()}};
    }
    const Term samples = box.size(taps.index.length(2) * taps.index.length(3));
    return Turn{.slices = {blended(seen, {taps.index, taps.weight / samples}, kTapAndSampleAxes).id()}};
  });
  return {call.builder().move_axis(outputs[0], 3, 1)};
}

// The moved taps are sampled side by side, and a layer with a kernel of one multiplies them.
Values import_deform_conv(const Call& call) {
  Builder& builder = call.builder();
  const Term x = call.term(0);
  require_space(x);
  const Term weights = call.term(1);
  const Window window = listed_window(call, kernel_of(call, weights.shape()), x.shape());
  const int64_t rank = x.rank() - 2;
  const int64_t tap_count = element_count(window.kernel);
  const int64_t sets = call.integer("offset_group", 1);
  if (sets < 1 || sets > kLongestAxis) fail("its offset_group is {}.", sets);
  const Dims outputs = from_axis(call.term(2, x.rank()).shape(), 2);
  const Dim images = x.length(0) * sets;
  const Dim channels = floor_div(x.length(1), sets);
  const Term offsets = call.term(2).reshape({images, tap_count, rank, product(outputs)});

  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Term regular =
        tap_coordinates(builder, window, outputs, axis).expand(chain({outputs, to_dims(window.kernel)}));
    const Term position =
        regular.reshape({product(outputs), tap_count}).transpose({1, 0}).cast(x.dtype()) + offsets.at(2, axis);
    taps.push_back(with_zeros_outside(linear_taps(position), x.length(axis + 2)));
  }
  const Term planes = x.reshape(chain({{images, channels}, from_axis(x.shape(), 2)})).move_axis(1, rank + 1);
  Term samples = blended(planes, combined(planes, positions(builder, images, 0, 3), taps), rank);
  if (call.has_input(4)) samples = samples * call.term(4).reshape({images, tap_count, product(outputs), 1});

  const Term columns = samples.reshape({x.length(0), sets, tap_count, product(outputs), channels})
                           .transpose({0, 3, 1, 4, 2})
                           .reshape({x.length(0), product(outputs), x.length(1) * tap_count});
  const Term matrix = weights.reshape({weights.length(0), weights.length(1) * tap_count, 1});
  const Conv pointwise = {{{1}, {1}, {1}, {0}, {0}}, listed_groups(call)};
  const Term y(builder, builder.add(pointwise, {columns.id(), matrix.id(), call.input_or_absent(3)}));
  return {y.move_axis(2, 1).reshape(chain({{x.length(0), weights.length(0)}, outputs})).id()};
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", import_affine_grid},
      {"DeformConv", import_deform_conv},
      {"GridSample", import_grid_sample},
      {"RoiAlign", import_roi_align},
      {"com.microsoft::GridSample", import_grid_sample},
  };
}

}  // namespace nybble::onnx
