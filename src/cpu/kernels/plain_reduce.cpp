// Reductions of integers, and the rarer ones of floats. The loops are left to the compiler's vectoriser.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/reduction.h"

namespace nybble::cpu {
namespace {

// Calls visit(its first element, its first output, columns) for each piece.
template <class T, class Visit>
LaunchPtr bind_pieces(const Reduction& reduction, int threads, Visit visit) {
  return make_launch([=, pieces = reduction.pieces(1, threads)](const Arguments& arguments) {
    reduction.for_each_piece(pieces, [&](int64_t input, int64_t output, int64_t columns) {
      visit(arguments, arguments.input<T>(0) + input, output, columns);
    });
  });
}

// The compiler may not reorder floats, so they get several chains here.
template <class T, class Total, class Combine>
Total fold_run(const T* x, int64_t length, Total neutral, Combine combine) {
  constexpr int64_t kChains = 8;
  Total total = neutral;
  int64_t i = 0;
  if (std::is_floating_point_v<T> && length >= 2 * kChains) {
    std::array<Total, kChains> chains;
    chains.fill(neutral);
    for (; i + kChains <= length; i += kChains) {
      for (int64_t chain = 0; chain < kChains; ++chain)
        chains[chain] = combine(chains[chain], static_cast<Total>(x[i + chain]));
    }
    for (const Total chain : chains) total = combine(total, chain);
  }
  for (; i < length; ++i) total = combine(total, static_cast<Total>(x[i]));
  return total;
}

// `Total` is wider than T, or wraps as T should.
template <class T, class Total, class Combine>
LaunchPtr bind_fold(const Reduction& reduction, int threads, Total neutral, Combine combine) {
  if (reduction.inner == 1) {
    const int64_t length = reduction.length;
    return make_launch([=, rows = Ranges(reduction.outer, length + 2, threads)](const Arguments& arguments) {
      rows.run([=, x = arguments.input<T>(0), y = arguments.output<T>()](int64_t first, int64_t count, int) {
        for (int64_t row = first; row < first + count; ++row)
          y[row] = static_cast<T>(fold_run(x + row * length, length, neutral, combine));
      });
    });
  }
  return bind_pieces<T>(reduction, threads,
                        [=](const Arguments& arguments, const T* x, int64_t output, int64_t columns) {
                          std::array<Total, Reduction::kPieceColumns> totals;
                          std::fill_n(totals.begin(), columns, neutral);
                          for (int64_t row = 0; row < reduction.length; ++row, x += reduction.inner) {
                            for (int64_t i = 0; i < columns; ++i)
                              totals[i] = combine(totals[i], static_cast<Total>(x[i]));
                          }
                          T* const y = arguments.output<T>() + output;
                          for (int64_t i = 0; i < columns; ++i) y[i] = static_cast<T>(totals[i]);
                        });
}

// NaN counts as the extreme.
template <class T>
int64_t find_extreme(Extreme wanted, const T* x, int64_t length, int64_t stride) {
  int64_t best = 0;
  for (int64_t i = 1; i < length; ++i) {
    const T value = x[i * stride];
    const T leader = x[best * stride];
    const bool is_better = wanted.is_largest ? value > leader : value < leader;
    const bool wins = std::isnan(value) ? wanted.takes_last || !std::isnan(leader)
                                        : is_better || (wanted.takes_last && value == leader);
    if (wins) best = i;
  }
  return best;
}

template <class T>
LaunchPtr bind_plain_reduce_of(const Problem& problem) {
  const Reduce& op = std::get<Reduce>(problem.op);
  const Reduction reduction(problem);
  const int threads = problem.threads;
  if (op.gives_index()) {
    return bind_pieces<T>(reduction, threads,
                          [=](const Arguments& arguments, const T* x, int64_t output, int64_t columns) {
                            for (int64_t i = 0; i < columns; ++i)
                              arguments.output<int64_t>()[output + i] =
                                  find_extreme(extreme_of(op), x + i, reduction.length, reduction.inner);
                          });
  }
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    using Wrapping = std::make_unsigned_t<decltype(+T())>;
    switch (op.kind) {
      case Reduce::Kind::sum: return bind_fold<T>(reduction, threads, Wrapping{0}, std::plus());
      case Reduce::Kind::product: return bind_fold<T>(reduction, threads, Wrapping{1}, std::multiplies());
      case Reduce::Kind::max:
        return bind_fold<T>(reduction, threads, Limits::min(), [](T a, T b) { return std::max(a, b); });
      default: return bind_fold<T>(reduction, threads, Limits::max(), [](T a, T b) { return std::min(a, b); });
    }
  } else {
    return bind_fold<T>(reduction, threads, 1.0, std::multiplies());
  }
}

}  // namespace

bool supports_integer_reduce(const Step& step, const Target& /*target*/) {
  const auto* op = std::get_if<Reduce>(&step.op);
  if (op == nullptr || op->kind == Reduce::Kind::mean) return false;
  const DType dtype = step.reads[0].type.dtype;
  return dtype == DType::int64 || dtype == DType::int32 || dtype == DType::uint8;
}

LaunchPtr bind_plain_reduce(const Problem& problem, const Target& /*target*/) {
  switch (problem.inputs[0].dtype) {
    case DType::float32: return bind_plain_reduce_of<float>(problem);
    case DType::uint8: return bind_plain_reduce_of<uint8_t>(problem);
    case DType::int32: return bind_plain_reduce_of<int32_t>(problem);
    default: return bind_plain_reduce_of<int64_t>(problem);
  }
}

}  // namespace nybble::cpu
