// Norms, softmax and reductions. Long sums go in blocks of a fixed size, combined in order in more precision.
#include "cpu/micro/combine.h"
#include "cpu/micro/parts.h"
#include "cpu/simd/math.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int kChains = 4;
constexpr int64_t kSumBlock = 1024;
constexpr int64_t kColumnBlock = 128;

// Combines term(index, access) over `count` floats, in several chains to hide the latency of each.
template <class Combiner, class Term>
[[gnu::always_inline, gnu::flatten]] inline float combine_run(int64_t first, int64_t count, Combiner combine,
                                                              Term term) {
  Floats chain[kChains];
  NYBBLE_UNROLL
  for (Floats& value : chain) value = splat(Combiner::kNeutral);
  const int64_t end = first + count;
  for (; first + kChains * kLanes <= end; first += kChains * kLanes) {
    NYBBLE_UNROLL
    for (int c = 0; c < kChains; ++c) chain[c] = combine(chain[c], term(first + c * kLanes, WholeVector{}));
  }
  Floats total = combine(combine(chain[0], chain[1]), combine(chain[2], chain[3]));
  for_each_vector(end - first, [&](int64_t i, auto access) {
    total = combine(total, access.keep(term(first + i, access), Combiner::kNeutral));
  });
  return across_lanes(total, combine)[0];
}

template <class Term>
NYBBLE_INLINE double sum_run(int64_t count, Term term) {
  double total = 0;
  for (int64_t first = 0; first < count; first += kSumBlock)
    total += combine_run(first, smaller(kSumBlock, count - first), Sum(), term);
  return total;
}

// Reads x as it is.
struct Plain {
  const float* x;
  template <class Access>
  NYBBLE_INLINE Floats operator()(int64_t i, Access access) const {
    return access.read(x + i);
  }
};

// The mean as two floats, since it may be far larger than the deviation. The second is the mean of what the first
// leaves, which is exact for a constant row.
struct Mean {
  float rough = 0;
  float rest = 0;
};

NYBBLE_INLINE Mean mean_of(const float* x, int64_t length, double inverse_length) {
  const auto rough = static_cast<float>(sum_run(length, Plain{x}) * inverse_length);
  const double rest = sum_run(length, [=](int64_t i, auto access) { return access.read(x + i) - rough; });
  return {rough, static_cast<float>(rest * inverse_length)};
}

void norm(const NormRows& shared_rows) {
  const NormRows rows = shared_rows;
  const double inverse_length = 1 / static_cast<double>(rows.length);
  for (int64_t row = 0; row < rows.rows; ++row) {
    const float* x = rows.x + row * rows.length;
    float* y = rows.y + row * rows.length;
    const Mean mean = rows.rms ? Mean() : mean_of(x, rows.length, inverse_length);
    const auto centred = [=](int64_t i, auto access) { return (access.read(x + i) - mean.rough) - mean.rest; };
    const double squares =
        sum_run(rows.length, [=](int64_t i, auto access) { return centred(i, access) * centred(i, access); });
    const auto inverse_deviation = static_cast<float>(1 / __builtin_sqrt(squares * inverse_length + rows.epsilon));

    for_each_vector(rows.length, [=](int64_t i, auto access) {
      const Floats scale = rows.scale != nullptr ? access.read(rows.scale + i) : splat(1);
      const Floats bias = rows.bias != nullptr ? access.read(rows.bias + i) : Floats{};
      access.write(y + i, fma(centred(i, access) * inverse_deviation, scale, bias));
    });
    if (rows.mean != nullptr) rows.mean[row] = mean.rough + mean.rest;
    if (rows.inverse_deviation != nullptr) rows.inverse_deviation[row] = inverse_deviation;
  }
}

// It may miss a NaN, which reaches the sum all the same.
struct QuickMax : Max {
  NYBBLE_INLINE Floats operator()(Floats a, Floats b) const { return max(a, b); }
};

void softmax(const float* x, int64_t rows, int64_t length, bool log, float* y) {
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
  routines.norm = norm;
  routines.softmax = softmax;
  routines.reduce_runs = reduce_runs;
  routines.reduce_columns = reduce_columns;
}

}  // namespace nybble::cpu::NYBBLE_ISA
