// Operators that read or write a tensor at indices.
#include <map>

#include "import/onnx/coded_constants.h"
#include "import/onnx/idioms.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

// The table stays in its stored type, so that only the rows taken from it are widened.
Values import_gather(const Call& call) {
  const ValueId table = call.input_as_stored(0);
  const int64_t axis = resolve_axis(call.integer("axis", 0), call.builder().rank(table));
  const std::optional<ValueId> rows = axis == 0 ? look_up_coded(call, table, call.input(1)) : std::nullopt;
  return {rows ? *rows : call.builder().add(Gather{axis}, {table, call.input(1)})};
}

Values import_feature_extractor(const Call& call) {
  const Term x = call.term(0).rank() == 1 ? call.term(0).with_axis(0) : call.term(0);
  return {x.gather(resolve_axis(-1, x.rank()), call.term(1).flatten()).id()};
}

// Which rows the node's indices name, when the leading axes of its table are taken as one.
struct NamedRows {
  Dims table;
  ValueId indices;
};

// Each index times `stride`. One gather checks, wraps and multiplies them.
Term checked_offsets(const Term& indices, const Dim& size, const Dim& stride) {
  const Term all = positions(indices.builder(), size);
  return (stride == 1 ? all : all * all.size(stride)).gather(0, indices);
}

NamedRows rows_of_elements(const Call& call) {
  Builder& builder = call.builder();
  const ValueId indices = call.input(1);
  const Dims shape = builder.shape(call.input_as_stored(0));
  const Dims taken = builder.shape(indices);
  const auto rank = std::ssize(shape);
  if (taken.size() != shape.size())
    fail("its indices {} must have as many axes as {}.", dims_text(taken), dims_text(shape));
  const int64_t indexed = resolve_axis(call.integer("axis", 0), rank);
  // The other axes' offsets are summed while they are still small.
  Term base(builder, size_value(builder, 0));
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis == indexed) continue;
    builder.assume().require(Dim(1) - is_less(shape[axis], taken[axis]), "the indices {} reach outside {}.",
                             {taken, shape});
    base = base + positions(builder, taken[axis], axis, rank) * base.size(product(from_axis(shape, axis + 1)));
  }
  return {{product(shape)},
          (checked_offsets({builder, indices}, shape[indexed], product(from_axis(shape, indexed + 1))) + base).id()};
}

NamedRows rows_of_slices(const Call& call) {
  Builder& builder = call.builder();
  const ValueId indices = call.input(1);
  const Dims shape = builder.shape(call.input_as_stored(0));
  Dims taken = builder.shape(indices);
  const int64_t batch_axes = call.integer("batch_dims", 0);
  const int64_t last = std::ssize(taken) - 1;
  if (batch_axes < 0 || batch_axes > last || !taken.back().is_constant() || taken.back() == 0 ||
      taken.back().value() > std::ssize(shape) - batch_axes) {
    fail("its indices {} do not suit {} with {} batch axes.", dims_text(taken), dims_text(shape), batch_axes);
  }
  const int64_t indexed_axes = batch_axes + taken.back().value();
  taken.pop_back();
  ValueId flat = kAbsent;
  for (int64_t axis = 0; axis < batch_axes; ++axis)
    flat = add_coordinate(builder, flat, shape[axis], positions(builder, shape[axis], axis, last).id());
  const auto stride = [&](int64_t axis) { return product(std::span(shape).first(indexed_axes).subspan(axis + 1)); };
  if (flat != kAbsent) flat = builder.apply(Function::multiply, {flat, size_value(builder, stride(batch_axes - 1))});
  for (int64_t axis = batch_axes; axis < indexed_axes; ++axis) {
    const Term coordinate(builder, builder.reshape(builder.narrow(indices, last, axis - batch_axes, 1), taken));
    const ValueId offsets = checked_offsets(coordinate, shape[axis], stride(axis)).id();
    flat = flat == kAbsent ? offsets : builder.apply(Function::add, {offsets, flat});
  }
  Dims rows(shape.begin() + indexed_axes - 1, shape.end());
  rows.front() = product(std::span(shape).first(indexed_axes));
  return {rows, flat};
}

Values gather_rows(const Call& call, const NamedRows& rows) {
  return {call.builder().add(Gather{0}, {call.builder().reshape(call.input_as_stored(0), rows.table), rows.indices})};
}

Values scatter_rows(const Call& call, const NamedRows& rows, ValueId updates) {
  using Kind = Scatter::Kind;
  static const std::map<std::string, Kind> kinds = {
      {"none", Kind::replace}, {"add", Kind::add}, {"mul", Kind::multiply}, {"min", Kind::min}, {"max", Kind::max}};
  const auto kind = kinds.find(call.text("reduction", "none"));
  if (kind == kinds.end()) fail("the reduction '{}' is unknown.", printable(call.text("reduction", "")));
  Builder& builder = call.builder();
  const ValueId table = call.input(0);
  const Dim width = product(std::span(rows.table).subspan(1));
  const Dim count = product(builder.shape(rows.indices));
  const ValueId y = builder.add(Scatter{kind->second},
                                {builder.reshape(table, {rows.table[0], width}), builder.reshape(rows.indices, {count}),
                                 builder.reshape(updates, {count, width})});
  return {builder.reshape(y, builder.shape(table))};
}

Values import_scatter_elements(const Call& call) { return scatter_rows(call, rows_of_elements(call), call.input(2)); }

// Each entry of the batch has its update written along the axis, from an offset of its own.
Values import_tensor_scatter(const Call& call) {
  Builder& builder = call.builder();
  const Dims shape = builder.shape(call.input_as_stored(0));
  const Dims written = builder.shape(call.input_as_stored(1));
  const int64_t axis = resolve_axis(call.integer("axis", -2), std::ssize(shape));
  const std::string mode = call.text("mode", "linear");
  if (mode != "linear" && mode != "circular") fail("the mode '{}' is unknown.", printable(mode));
  if (axis == 0 || written.size() != shape.size())
    fail("its update {} does not suit axis {} of {}.", dims_text(written), axis, dims_text(shape));

  ValueId places = positions(builder, written[axis], 2, 3).id();
  if (call.has_input(2))
    places = builder.apply(Function::add, {places, builder.reshape(call.input(2), {shape[0], 1, 1})});
  if (mode == "circular") places = builder.apply(Function::modulo, {places, size_value(builder, shape[axis])});
  const Dim between = product(std::span(shape).subspan(1, axis - 1));
  const ValueId outer = builder.reshape(positions(builder, shape[0] * between, 0, 1).id(), {shape[0], between, 1});
  Dims table(shape.begin() + axis, shape.end());
  table[0] = shape[0] * between * shape[axis];
  return scatter_rows(
      call, {table, add_coordinate(builder, outer, shape[axis], checked_indices(builder, places, shape[axis]))},
      call.input(1));
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Gather", import_gather},
      {"GatherElements", [](const Call& call) { return gather_rows(call, rows_of_elements(call)); }},
      {"GatherND", [](const Call& call) { return gather_rows(call, rows_of_slices(call)); }},
      {"Scatter", import_scatter_elements},
      {"ScatterElements", import_scatter_elements},
      {"ScatterND", [](const Call& call) { return scatter_rows(call, rows_of_slices(call), call.input(2)); }},
      {"TensorScatter", import_tensor_scatter},
      {"ai.onnx.ml::ArrayFeatureExtractor", import_feature_extractor},
  };
}

}  // namespace nybble::onnx
