// Softmax and reductions.
#include "cpu/micro/combine.h"
#include "cpu/micro/parts.h"
#include "cpu/micro/sums.h"
#include "cpu/simd/math.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int64_t kColumnBlock = 128;

// Reads x as it is.
struct Plain {
  const float* x;
  template <class Access>
  NYBBLE_INLINE Floats operator()(int64_t i, Access access) const {
    return access.read(x + i);
  }
};

// It may miss a NaN, which reaches the sum all the same.
struct QuickMax : Max {
  NYBBLE_INLINE Floats operator()(Floats a, Floats b) const { return max(a, b); }
};

// Rows this short would leave lanes idle and wait for their sums. Here each lane has a row of its own.
constexpr int kLongestShortRow = 24;

void softmax_across_rows(const float* x, int64_t rows, int length, bool log, float* y) {
  for (int64_t first = 0; first < rows; first += kLanes, x += kLanes * length, y += kLanes * length) {
    const auto count = static_cast<int>(smaller<int64_t>(rows - first, kLanes));
    float columns[kLongestShortRow][kLanes];
    for (int i = 0; i < length; ++i) {
      store(columns[i], Floats{});
      for (int row = 0; row < count; ++row) columns[i][row] = x[row * length + i];
    }
    Floats largest = load(columns[0]);
    for (int i = 1; i < length; ++i) largest = max(largest, load(columns[i]));
    Floats sum{};
    for (int i = 0; i < length; ++i) {
      const Floats shifted = load(columns[i]) - largest;
      const Floats exponential = exp_of_negative(shifted);
      store(columns[i], log ? shifted : exponential);
      sum += exponential;
    }
    const Floats correction = log ? NYBBLE_ISA::log(sum) : 1 / sum;
    for (int i = 0; i < length; ++i)
      store(columns[i], log ? load(columns[i]) - correction : load(columns[i]) * correction);
    for (int i = 0; i < length; ++i) {
      for (int row = 0; row < count; ++row) y[row * length + i] = columns[i][row];
    }
  }
}

void softmax(const float* x, int64_t rows, int64_t length, bool log, float* y) {
  if (length <= kLongestShortRow) return softmax_across_rows(x, rows, static_cast<int>(length), log, y);
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    const float largest = combine_run(0, length, QuickMax(), Plain{x});
    const double sum = sum_run(length, [=](int64_t i, auto access) {
      const Floats exponential = exp_of_negative(access.keep(access.read(x + i) - largest, 0));
      if (!log) access.write(y + i, exponential);
      return exponential;
    });
    if (log) {
      const auto log_sum = static_cast<float>(__builtin_log(sum));
      for_each_vector(length,
                      [=](int64_t i, auto access) { access.write(y + i, (access.read(x + i) - largest) - log_sum); });
    } else {
      const auto inverse = static_cast<float>(1 / sum);
      for_each_vector(length, [=](int64_t i, auto access) { access.write(y + i, access.read(y + i) * inverse); });
    }
  }
}

void reduce_runs(Combine kind, const float* x, int64_t rows, int64_t length, double factor, float* y) {
  for (int64_t row = 0; row < rows; ++row, x += length) {
    if (kind == Combine::sum) {
      y[row] = static_cast<float>(sum_run(length, Plain{x}) * factor);
    } else {
      y[row] = kind == Combine::max ? combine_run(0, length, Max(), Plain{x}) : combine_run(0, length, Min(), Plain{x});
    }
  }
}

void reduce_columns(Combine kind, const float* x, int64_t length, int64_t stride, int64_t count, float factor,
                    float* y) {
  with_combiner(kind, [=]<class Combiner>(Combiner combine) {
    for_each_vector(count, [=](int64_t i, auto access) { access.write(y + i, splat(Combiner::kNeutral)); });
    for (int64_t first = 0; first < length; first += kColumnBlock) {
      const int64_t end = smaller(length, first + kColumnBlock);
      for_each_vector(count, [=](int64_t i, auto access) {
        Floats block = splat(Combiner::kNeutral);
        for (int64_t row = first; row < end; ++row) block = combine(access.read(x + row * stride + i), block);
        access.write(y + i, combine(access.read(y + i), block));
      });
    }
    for_each_vector(count, [=](int64_t i, auto access) { access.write(y + i, access.read(y + i) * factor); });
  });
}

}  // namespace

void add_reductions(RowRoutines& routines) {
  routines.softmax = softmax;
  routines.reduce_runs = reduce_runs;
  routines.reduce_columns = reduce_columns;
}

}  // namespace nybble::cpu::NYBBLE_ISA
