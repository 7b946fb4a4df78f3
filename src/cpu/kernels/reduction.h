#pragma once

#include <algorithm>

#include "cpu/kernels/launch.h"
#include "cpu/micro/routines.h"

namespace nybble::cpu {

// A Reduce's input as [outer][length][inner], cut into pieces of neighbouring columns.
struct Reduction {
  static constexpr int64_t kPieceColumns = 256;

  int64_t outer;
  int64_t length;
  int64_t inner;

  explicit Reduction(const Problem& problem) {
    const Reduce& op = std::get<Reduce>(problem.op);
    const Operand& x = problem.inputs[0];
    const size_t end_axis = op.first_axis + op.axis_count;
    outer = x.span_size(0, op.first_axis);
    length = x.span_size(op.first_axis, end_axis);
    inner = x.span_size(end_axis, x.shape.size());
  }

  Ranges pieces(int lanes, int threads) const {
    return {outer * divide_up(inner, kPieceColumns), 2 * length * divide_up(std::min(inner, kPieceColumns), lanes),
            threads};
  }

  // Calls visit(place in the input, place in the output, columns).
  template <class Visit>
  void for_each_piece(const Ranges& ranges, const Visit& visit) const {
    const int64_t per_row = divide_up(inner, kPieceColumns);
    ranges.run([&](int64_t first, int64_t count, int) {
      int64_t row = first / per_row;
      for (int64_t column = first % per_row * kPieceColumns; count > 0; --count) {
        visit(row * length * inner + column, row * inner + column, std::min(kPieceColumns, inner - column));
        column += kPieceColumns;
        if (column < inner) continue;
        column = 0;
        ++row;
      }
    });
  }
};

inline Extreme extreme_of(const Reduce& op) {
  using enum Reduce::Kind;
  return {op.kind == first_argmax || op.kind == last_argmax, op.kind == last_argmax || op.kind == last_argmin};
}

}  // namespace nybble::cpu
