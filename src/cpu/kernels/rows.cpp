// Softmax and reductions. Threads split the outputs, so no sum depends on how many there are.
#include <cmath>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

// The columns of a reduction over an outer axis that one task takes.
constexpr int64_t kColumnsPerPiece = 256;

// x seen as [outer][length][inner].
struct Extents {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

// NaN counts as the extreme.
int64_t find_extreme(Reduce::Kind kind, const float* x, int64_t length, int64_t stride) {
  const float sign = kind == Reduce::Kind::first_argmax || kind == Reduce::Kind::last_argmax ? 1 : -1;
  const bool takes_ties = kind == Reduce::Kind::last_argmax || kind == Reduce::Kind::last_argmin;
  int64_t best = 0;
  float best_value = sign * x[0];
  for (int64_t i = 1; i < length; ++i) {
    const float value = sign * x[i * stride];
    const bool wins = std::isnan(value) ? takes_ties || !std::isnan(best_value)
                                        : value > best_value || (takes_ties && value == best_value);
    if (!wins) continue;
    best = i;
    best_value = value;
  }
  return best;
}

LaunchPtr bind_scalar_reduce(Reduce op, Extents extents, int threads) {
  const Ranges outputs(extents.outer * extents.inner, 2 * extents.length, threads);
  return make_launch([=](const Arguments& arguments) {
    outputs.run([&](int64_t first, int64_t count, int) {
      for (int64_t index = first; index < first + count; ++index) {
        const float* x =
            arguments.input<float>(0) + index / extents.inner * extents.length * extents.inner + index % extents.inner;
        if (op.gives_index()) {
          arguments.output<int64_t>()[index] = find_extreme(op.kind, x, extents.length, extents.inner);
          continue;
        }
        double product = 1;
        for (int64_t i = 0; i < extents.length; ++i) product *= x[i * extents.inner];
        arguments.output<float>()[index] = static_cast<float>(product);
      }
    });
  });
}

}  // namespace

LaunchPtr bind_softmax(const Problem& problem, const Target& target) {
  const bool log = std::get<Softmax>(problem.op).log;
  const int64_t length = problem.inputs[0].shape.back();
  const Ranges rows(problem.inputs[0].size / length, 12 * length / target.routines.lanes + 60, problem.threads);
  return make_launch([=, softmax = target.routines.rows.softmax](const Arguments& arguments) {
    rows.run([&](int64_t first, int64_t count, int) {
      softmax(arguments.input<float>(0) + first * length, count, length, log,
              arguments.output<float>() + first * length);
    });
  });
}

LaunchPtr bind_reduce(const Problem& problem, const Target& target) {
  const Reduce op = std::get<Reduce>(problem.op);
  const Operand& x = problem.inputs[0];
  const size_t end_axis = op.first_axis + op.axis_count;
  const Extents extents = {x.span_size(0, op.first_axis), x.span_size(op.first_axis, end_axis),
                           x.span_size(end_axis, x.shape.size())};
  if (op.gives_index() || op.kind == Reduce::Kind::product) return bind_scalar_reduce(op, extents, problem.threads);

  Combine combine = op.kind == Reduce::Kind::max ? Combine::max : Combine::sum;
  if (op.kind == Reduce::Kind::min) combine = Combine::min;
  const double factor = op.kind == Reduce::Kind::mean ? 1 / static_cast<double>(extents.length) : 1;
  const RowRoutines routines = target.routines.rows;
  if (extents.inner == 1) {
    const Ranges rows(extents.outer, extents.length / target.routines.lanes + 20, problem.threads);
    return make_launch([=](const Arguments& arguments) {
      rows.run([&](int64_t first, int64_t count, int) {
        routines.reduce_runs(combine, arguments.input<float>(0) + first * extents.length, count, extents.length, factor,
                             arguments.output<float>() + first);
      });
    });
  }
  const int64_t pieces_per_row = divide_up(extents.inner, kColumnsPerPiece);
  const Ranges pieces(extents.outer * pieces_per_row,
                      2 * extents.length * divide_up(std::min(extents.inner, kColumnsPerPiece), target.routines.lanes),
                      problem.threads);
  return make_launch([=](const Arguments& arguments) {
    pieces.run([&](int64_t first, int64_t count, int) {
      for (int64_t piece = first; piece < first + count; ++piece) {
        const int64_t row = piece / pieces_per_row;
        const int64_t column = piece % pieces_per_row * kColumnsPerPiece;
        routines.reduce_columns(combine, arguments.input<float>(0) + row * extents.length * extents.inner + column,
                                extents.length, extents.inner, std::min(kColumnsPerPiece, extents.inner - column),
                                static_cast<float>(factor), arguments.output<float>() + row * extents.inner + column);
      }
    });
  });
}

}  // namespace nybble::cpu
