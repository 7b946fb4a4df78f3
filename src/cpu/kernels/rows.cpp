// Softmax and reductions. Threads split the outputs, so no sum depends on how many there are.
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/reduction.h"

namespace nybble::cpu {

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
  const Reduction reduction(problem);
  const int64_t length = reduction.length;
  if (op.kind == Reduce::Kind::product || (op.gives_index() && length > INT32_MAX / 2))
    return bind_plain_reduce(problem, target);

  Combine combine = op.kind == Reduce::Kind::max ? Combine::max : Combine::sum;
  if (op.kind == Reduce::Kind::min) combine = Combine::min;
  const double factor = op.kind == Reduce::Kind::mean ? 1 / static_cast<double>(length) : 1;
  const RowRoutines routines = target.routines.rows;
  if (reduction.inner == 1) {
    const Ranges rows(reduction.outer, length / target.routines.lanes + 20, problem.threads);
    return make_launch([=](const Arguments& arguments) {
      rows.run([&](int64_t first, int64_t count, int) {
        const float* const x = arguments.input<float>(0) + first * length;
        if (!op.gives_index())
          return routines.reduce_runs(combine, x, count, length, factor, arguments.output<float>() + first);
        routines.find_in_runs(extreme_of(op), x, count, static_cast<int32_t>(length),
                              arguments.output<int64_t>() + first);
      });
    });
  }
  return make_launch(
      [=, pieces = reduction.pieces(target.routines.lanes, problem.threads)](const Arguments& arguments) {
        reduction.for_each_piece(pieces, [&](int64_t input, int64_t output, int64_t columns) {
          const float* const x = arguments.input<float>(0) + input;
          if (!op.gives_index()) {
            return routines.reduce_columns(combine, x, length, reduction.inner, columns, static_cast<float>(factor),
                                           arguments.output<float>() + output);
          }
          routines.find_in_columns(extreme_of(op), x, static_cast<int32_t>(length), reduction.inner, columns,
                                   arguments.output<int64_t>() + output);
        });
      });
}

}  // namespace nybble::cpu
