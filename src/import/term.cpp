#include "import/term.h"

#include "ir/axes.h"

namespace nybble {

Term Term::apply(Op op, const std::vector<Term>& others) const {
  std::vector<ValueId> inputs = {value_};
  for (const Term& other : others) inputs.push_back(other.as_operand(*builder_, dtype()));
  return with(builder_->add(std::move(op), std::move(inputs)));
}

Term Term::with_axis(int64_t axis) const {
  return reshape(chain({before_axis(shape(), axis), {1}, from_axis(shape(), axis)}));
}

Term Term::part(int64_t axis, const Dim& start, const Dim& size) const {
  builder_->assume().require(is_less(-1, start) * is_less(start + size, length(axis) + 1),
                             "{} is too short along axis {}.", {shape(), {axis}});
  return narrow(axis, start, size);
}

Term Term::at(int64_t axis, const Dim& index) const {
  return part(axis, index, 1).reshape(chain({before_axis(shape(), axis), from_axis(shape(), axis + 1)}));
}

Term Term::reversed(int64_t axis) const {
  if (length(axis) == 1) return *this;
  Slice slice = whole_slice(shape());
  slice.starts[axis] = length(axis) - 1;
  slice.steps[axis] = -1;
  return apply(slice);
}

Term Term::resized(int64_t axis, const Dim& size) const {
  const Term kept = narrow(axis, 0, min(length(axis), size));
  if (kept.length(axis) == size) return kept;
  Pad pad = {Pad::Mode::constant, Dims(rank(), 0), Dims(rank(), 0)};
  pad.after[axis] = size - kept.length(axis);
  return kept.apply(pad, {0.0});
}

Term Term::combine(Function function, const Term& a, const Term& b) {
  const Term& typed = a.builder_ != nullptr ? a : b;
  Builder& builder = typed.builder();
  return {builder,
          builder.apply(function, {a.as_operand(builder, typed.dtype()), b.as_operand(builder, typed.dtype())})};
}

Term where(const Term& condition, const Term& a, const Term& b) {
  Builder& builder = condition.builder();
  const Term& typed = a.builder_ != nullptr ? a : b;
  const DType dtype = typed.builder_ != nullptr ? typed.dtype() : DType::float32;
  return {builder, builder.apply(Function::select,
                                 {condition.id(), a.as_operand(builder, dtype), b.as_operand(builder, dtype)})};
}

Term positions(Builder& builder, const Dim& count, int64_t axis, int64_t rank) {
  Dims shape(rank, 1);
  shape[axis] = count;
  return Term(builder, builder.add(Iota{count}, {})).reshape(shape);
}

Term joined(int64_t axis, const std::vector<Term>& parts) {
  return parts.size() == 1 ? parts[0] : parts[0].apply(Concat{axis}, {parts.begin() + 1, parts.end()});
}

Dims chain(const std::vector<Dims>& parts) {
  Dims shape;
  for (const Dims& part : parts) shape.insert(shape.end(), part.begin(), part.end());
  return shape;
}

}  // namespace nybble
