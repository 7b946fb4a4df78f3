// Operators that pick parts of a tensor, or put a border round it.
#include <map>

#include "import/onnx/idioms.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

ValueId take(Builder& builder, ValueId x, Slice slice) {
  const Slice all = whole_slice(builder.shape(x));
  return slice.starts == all.starts && slice.steps == all.steps && slice.sizes == all.sizes
             ? x
             : builder.add(std::move(slice), {x});
}

AxisList listed_or_all(const Call& call, size_t input) {
  const int64_t rank = call.builder().rank(call.input_as_stored(0));
  return call.axes(input, rank).value_or(AxisList::first(call.builder(), rank, rank));
}

Values import_slice(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const Dims shape = builder.shape(x);
  const Dims listed = call.sizes("starts", 1).value_or(Dims());
  const std::optional<AxisList> named = call.axes(3, std::ssize(shape));
  const AxisList axes = named ? *named : AxisList::first(builder, std::ssize(listed), std::ssize(shape));
  const Dims starts = axes.spread("starts", listed, Dims(shape.size(), 0));
  const Dims ends = axes.spread("ends", call.sizes("ends", 2).value_or(Dims()), shape);
  const Dims steps =
      axes.spread("steps", call.sizes("steps", 4).value_or(Dims(listed.size(), 1)), Dims(shape.size(), 1));

  Slice slice = whole_slice(shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (axes.has(axis) == 0) continue;
    const Dim& size = shape[axis];
    require_step(builder, steps[axis]);
    const Dim backwards = is_less(steps[axis], 0);
    const auto position = [&](const Dim& index, const Dim& lowest) {
      if (index.is_constant() && index.value() <= -kLargestSizeRead) return min(lowest, size - backwards);
      if (index.is_at_least(kLongestAxis) && index.is_constant()) return size - backwards;
      return min(max(index + is_less(index, 0) * size, lowest), size - backwards);
    };
    slice.starts[axis] = position(starts[axis], 0);
    slice.steps[axis] = steps[axis];
    slice.sizes[axis] = max(ceil_div(position(ends[axis], backwards * -1) - slice.starts[axis], steps[axis]), Dim(0));
  }
  return {take(builder, x, slice)};
}

Values import_split(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const int64_t axis = resolve_axis(call.integer("axis", 0), builder.rank(x));
  const Dim size = builder.shape(x)[axis];
  const auto parts = static_cast<int64_t>(call.output_count());
  if (const int64_t listed = call.integer("num_outputs", parts); listed != parts)
    fail("its num_outputs is {}, but it has {} outputs.", listed, parts);
  Dims sizes = call.sizes("split", 1).value_or(Dims());
  if (sizes.empty() && parts > 0) {
    sizes.assign(parts, ceil_div(size, parts));
    sizes.back() = size - sizes.front() * (parts - 1);
  }
  if (std::ssize(sizes) != parts) fail("it has {} sizes for {} outputs.", sizes.size(), parts);
  Values outputs;
  Dim start = 0;
  for (const Dim& part : sizes) {
    outputs.push_back(builder.narrow(x, axis, start, part));
    start = start + part;
  }
  builder.assume().require(is_equal(start, size), "the sizes {} do not add up to {}.", {sizes, {size}});
  return outputs;
}

Values import_trilu(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const Dims shape = builder.shape(x);
  if (shape.size() < 2) fail("its input {} is not a matrix.", dims_text(shape));
  ValueId diagonal = positions(builder, shape[shape.size() - 2], 0, 2).id();
  if (call.has_input(1)) diagonal = builder.apply(Function::add, {diagonal, builder.reshape(call.input(1), {})});
  const ValueId column = positions(builder, shape.back(), 1, 2).id();
  const ValueId kept = builder.apply(Function::less_equal,
                                     call.flag("upper", true) ? Values{diagonal, column} : Values{column, diagonal});
  return {builder.apply(Function::select, {kept, x, builder.scalar(0, builder.dtype(x))})};
}

// A negative amount crops.
Values import_pad(const Call& call) {
  static const std::map<std::string, Pad::Mode> modes = {{"constant", Pad::Mode::constant},
                                                         {"reflect", Pad::Mode::reflect},
                                                         {"edge", Pad::Mode::edge},
                                                         {"wrap", Pad::Mode::wrap}};
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const Dims shape = builder.shape(x);
  const auto mode = modes.find(call.text("mode", "constant"));
  if (mode == modes.end()) fail("the mode '{}' is unknown.", printable(call.text("mode", "")));
  const Dims amounts = call.sizes("pads", 1).value_or(Dims());
  const AxisList axes = listed_or_all(call, 3);
  if (std::ssize(amounts) != 2 * axes.size()) fail("it has {} pads for {} axes.", amounts.size(), axes.size());
  const Dims none(shape.size(), 0);
  const Dims before = axes.spread("pads", {amounts.begin(), amounts.begin() + axes.size()}, none);
  const Dims after = axes.spread("pads", {amounts.begin() + axes.size(), amounts.end()}, none);

  Slice crop = whole_slice(shape);
  Pad pad = {mode->second, none, none};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    pad.before[axis] = max(before[axis], Dim(0));
    pad.after[axis] = max(after[axis], Dim(0));
    crop.starts[axis] = pad.before[axis] - before[axis];
    crop.sizes[axis] = shape[axis] - crop.starts[axis] - (pad.after[axis] - after[axis]);
    // As one term, since a product of such long sums would be too long to follow.
    if (!axes.constant()) crop.sizes[axis] = max(crop.sizes[axis], Dim(-1));
  }
  const ValueId cropped = take(builder, x, crop);
  if (pad.before == Dims(shape.size(), 0) && pad.after == pad.before) return {cropped};
  const ValueId fill =
      call.has_input(2) ? builder.reshape(call.input(2), {}) : builder.scalar(call.real("value", 0), builder.dtype(x));
  return {builder.add(pad, {cropped, fill})};
}

// An odd pixel is cut from the end, or added there.
Values import_center_crop_pad(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const Dims shape = builder.shape(x);
  const Dims wanted = listed_or_all(call, 2).spread("sizes", builder.read_sizes(call.input(1)), shape);
  Slice crop = whole_slice(shape);
  Pad pad = {Pad::Mode::constant, Dims(shape.size(), 0), Dims(shape.size(), 0)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    crop.sizes[axis] = min(shape[axis], wanted[axis]);
    crop.starts[axis] = floor_div(shape[axis] - crop.sizes[axis], 2);
    pad.before[axis] = floor_div(wanted[axis] - crop.sizes[axis], 2);
    pad.after[axis] = wanted[axis] - crop.sizes[axis] - pad.before[axis];
  }
  return {builder.add(pad, {take(builder, x, crop), builder.scalar(0, builder.dtype(x))})};
}

Values import_reverse_sequence(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input_as_stored(0);
  const Dims shape = builder.shape(x);
  const int64_t time_axis = call.integer("time_axis", 0);
  if (shape.size() < 2 || (time_axis != 0 && time_axis != 1) || call.integer("batch_axis", 1) != 1 - time_axis)
    fail("its time and batch axes must be the first two of {}.", dims_text(shape));
  Dims along_batch = {shape[0], shape[1]};
  along_batch[time_axis] = 1;
  const ValueId lengths = builder.reshape(call.input(1), along_batch);
  const ValueId time = positions(builder, shape[time_axis], time_axis, 2).id();
  const ValueId mirrored =
      builder.apply(Function::subtract, {with_scalar(builder, Function::subtract, lengths, 1), time});
  const ValueId source =
      builder.apply(Function::select, {builder.apply(Function::less, {time, lengths}), mirrored, time});
  const auto coordinate = [&](int64_t axis) {
    return axis == time_axis ? checked_indices(builder, source, shape[axis])
                             : positions(builder, shape[axis], axis, 2).id();
  };
  Dims rows(shape.begin() + 1, shape.end());
  rows.front() = shape[0] * shape[1];
  return {builder.add(Gather{0},
                      {builder.reshape(x, rows), add_coordinate(builder, coordinate(0), shape[1], coordinate(1))})};
}

}  // namespace

Operators selection_operators() {
  return {
      {"CenterCropPad", import_center_crop_pad},
      {"Pad", import_pad},
      {"ReverseSequence", import_reverse_sequence},
      {"Slice", import_slice},
      {"Split", import_split},
      {"Trilu", import_trilu},
  };
}

}  // namespace nybble::onnx
