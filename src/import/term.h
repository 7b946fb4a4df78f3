// Values of a graph that can be written in formulas. Each operation adds a node.
#pragma once

#include <concepts>
#include <vector>

#include "ir/builder.h"

namespace nybble {

class Term {
 public:
  Term(Builder& builder, ValueId value) : builder_(&builder), value_(value) {}
  // A number can only be an operand, and takes the type of the other.
  Term(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  // Otherwise a ValueId would pass for a number.
  template <std::integral Integer>
  Term(Integer) = delete;

  ValueId id() const { return value_; }
  Builder& builder() const { return *builder_; }
  DType dtype() const { return builder_->dtype(value_); }
  Dims shape() const { return builder_->shape(value_); }
  int64_t rank() const { return builder_->rank(value_); }
  Dim length(int64_t axis) const { return shape()[axis]; }

  // A size, as a scalar of this type.
  Term size(const Dim& dim) const { return with(builder_->sizes({{dim}, {}, DType::int64})).cast(dtype()); }
  Term filled(double number, const Dims& shape) const { return with(builder_->scalar(number, dtype())).expand(shape); }

  Term apply(Op op, const std::vector<Term>& others = {}) const;
  Term apply(Function function) const { return apply(Elementwise{function}); }
  Term cast(DType dtype) const { return with(builder_->cast(value_, dtype)); }
  Term reshape(Dims shape) const { return with(builder_->reshape(value_, std::move(shape))); }
  Term flatten() const { return reshape({product(shape())}); }
  Term with_axis(int64_t axis) const;
  Term expand(const Dims& shape) const { return with(builder_->expand(value_, shape)); }
  Term transpose(Shape order) const { return with(builder_->transpose(value_, std::move(order))); }
  Term move_axis(int64_t from, int64_t to) const { return with(builder_->move_axis(value_, from, to)); }
  Term narrow(int64_t axis, const Dim& start, const Dim& size) const {
    return with(builder_->narrow(value_, axis, start, size));
  }
  // The same, where the model decides whether it is inside.
  Term part(int64_t axis, const Dim& start, const Dim& size) const;
  // Without that axis.
  Term at(int64_t axis, const Dim& index) const;
  Term reversed(int64_t axis) const;
  // Cut, or filled up with zeros.
  Term resized(int64_t axis, const Dim& size) const;
  Term gather(int64_t axis, const Term& indices) const { return apply(Gather{axis}, {indices}); }
  // Keeps the axes.
  Term reduce(Reduce::Kind kind, int64_t axis, int64_t count = 1) const { return apply(Reduce{kind, axis, count}); }

  friend Term operator+(const Term& a, const Term& b) { return combine(Function::add, a, b); }
  friend Term operator-(const Term& a, const Term& b) { return combine(Function::subtract, a, b); }
  friend Term operator*(const Term& a, const Term& b) { return combine(Function::multiply, a, b); }
  friend Term operator/(const Term& a, const Term& b) { return combine(Function::divide, a, b); }
  friend Term operator%(const Term& a, const Term& b) { return combine(Function::modulo, a, b); }
  friend Term operator&(const Term& a, const Term& b) { return combine(Function::bit_and, a, b); }
  friend Term operator<(const Term& a, const Term& b) { return combine(Function::less, a, b); }
  friend Term operator<=(const Term& a, const Term& b) { return combine(Function::less_equal, a, b); }
  friend Term equal(const Term& a, const Term& b) { return combine(Function::equal, a, b); }
  friend Term power(const Term& a, const Term& b) { return combine(Function::power, a, b); }
  friend Term min(const Term& a, const Term& b) { return combine(Function::min, a, b); }
  friend Term max(const Term& a, const Term& b) { return combine(Function::max, a, b); }
  friend Term both(const Term& a, const Term& b) { return min(a, b); }
  friend Term clamped(const Term& x, const Term& low, const Term& high) { return min(max(x, low), high); }
  // Between two numbers, the result is float32.
  friend Term where(const Term& condition, const Term& a, const Term& b);

 private:
  static Term combine(Function function, const Term& a, const Term& b);
  Term with(ValueId value) const { return {*builder_, value}; }
  ValueId as_operand(Builder& builder, DType dtype) const {
    return builder_ != nullptr ? value_ : builder.scalar(number_, dtype);
  }

  Builder* builder_ = nullptr;
  ValueId value_ = kAbsent;
  double number_ = 0;
};

// The int64 values 0 to count - 1, along one axis of `rank`.
Term positions(Builder& builder, const Dim& count, int64_t axis = 0, int64_t rank = 1);
Term joined(int64_t axis, const std::vector<Term>& parts);

// Parts of shapes.
inline Dims from_axis(const Dims& shape, int64_t first) { return {shape.begin() + first, shape.end()}; }
inline Dims before_axis(const Dims& shape, int64_t end) { return {shape.begin(), shape.begin() + end}; }
Dims chain(const std::vector<Dims>& parts);

}  // namespace nybble
