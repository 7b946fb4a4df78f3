// Layer norm and RMS norm, and their gradients.
#include "cpu/micro/float_types.h"
#include "cpu/micro/parts.h"
#include "cpu/micro/sums.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// Rows of a gradient that share each load of the scale and each update of dscale and dbias.
constexpr int kGradientTileRows = 4;

// The mean as two floats, since it may be far larger than the deviation. The second is the mean of what the first
// leaves, which is exact for a constant row.
struct Mean {
  float rough = 0;
  float rest = 0;
};

template <class Read>
NYBBLE_INLINE Mean mean_of(Read read, int64_t length, double inverse_length) {
  const auto rough = static_cast<float>(sum_run(length, read) * inverse_length);
  const double rest = sum_run(length, [=](int64_t i, auto access) { return read(i, access) - rough; });
  return {rough, static_cast<float>(rest * inverse_length)};
}

template <class Access>
NYBBLE_INLINE Floats read_or(const float* values, int64_t i, Access access, float absent) {
  return values != nullptr ? access.read(values + i) : splat(absent);
}

template <class Elements>
void normalise_rows(const NormRows& shared_rows) {
  using Stored = typename Elements::Stored;
  const NormRows rows = shared_rows;
  const double inverse_length = 1 / static_cast<double>(rows.length);
  for (int64_t row = 0; row < rows.rows; ++row) {
    const Stored* x = reinterpret_cast<const Stored*>(rows.x) + row * rows.length;
    Stored* y = reinterpret_cast<Stored*>(rows.y) + row * rows.length;
    const auto read = [=](int64_t i, auto access) { return Elements::read(x + i, access); };
    const Mean mean = rows.rms ? Mean() : mean_of(read, rows.length, inverse_length);
    const auto centred = [=](int64_t i, auto access) { return (read(i, access) - mean.rough) - mean.rest; };
    const double squares = sum_run(rows.length, [=](int64_t i, auto access) {
      const Floats value = centred(i, access);
      return value * value;
    });
    const auto inverse_deviation = static_cast<float>(1 / __builtin_sqrt(squares * inverse_length + rows.epsilon));

    for_each_vector(rows.length, [=](int64_t i, auto access) {
      const Floats unit = centred(i, access) * inverse_deviation;
      Elements::write(y + i, fma(unit, read_or(rows.scale, i, access, 1), read_or(rows.bias, i, access, 0)), access);
    });
    if (rows.mean != nullptr) rows.mean[row] = mean.rough + mean.rest;
    if (rows.inverse_deviation != nullptr) rows.inverse_deviation[row] = inverse_deviation;
  }
}

void norm_forward(const NormRows& rows) {
  with_elements(rows.type, [&]<class Elements>(Elements) { normalise_rows<Elements>(rows); });
}

// With u = (x - mean) * r and g = dy * scale:  dx = r * (g - mean(g) - u * mean(g * u)), without mean(g) for an RMS
// norm. A row's dx has the same bits in a tile of any height.
template <class Elements, int Rows>
NYBBLE_INLINE void differentiate_tile(const NormGradientRows& rows, int64_t first_row, double inverse_length) {
  using Stored = typename Elements::Stored;
  const int64_t length = rows.length;
  const Stored* dy = reinterpret_cast<const Stored*>(rows.dy) + first_row * length;
  const Stored* x = reinterpret_cast<const Stored*>(rows.x) + first_row * length;
  Stored* dx = reinterpret_cast<Stored*>(rows.dx) + first_row * length;
  float mean[Rows];
  float r[Rows];
  NYBBLE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    mean[row] = rows.mean != nullptr ? rows.mean[first_row + row] : 0;
    r[row] = rows.inverse_deviation[first_row + row];
  }
  const auto u = [&](int row, int64_t i, auto access) {
    return (Elements::read(x + row * length + i, access) - mean[row]) * r[row];
  };

  double total_g[Rows] = {};
  double total_gu[Rows] = {};
  for (int64_t first = 0; first < length; first += kSumBlock) {
    Floats sum_g[Rows] = {};
    Floats sum_gu[Rows] = {};
    for_each_vector(smaller(kSumBlock, length - first), [&](int64_t offset, auto access) {
      const int64_t i = first + offset;
      const Floats scale = read_or(rows.scale, i, access, 1);
      Floats dscale{};
      Floats dbias{};
      NYBBLE_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Floats gradient = Elements::read(dy + row * length + i, access);
        const Floats along_u = gradient * access.keep(u(row, i, access), 0);
        sum_g[row] = fma(gradient, scale, sum_g[row]);
        sum_gu[row] = fma(along_u, scale, sum_gu[row]);
        dscale += along_u;
        dbias += gradient;
      }
      if (rows.dscale != nullptr) store(rows.dscale + i, load(rows.dscale + i) + dscale);
      if (rows.dbias != nullptr) store(rows.dbias + i, load(rows.dbias + i) + dbias);
    });
    NYBBLE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      if (rows.mean != nullptr) total_g[row] += sum_lanes(sum_g[row]);
      total_gu[row] += sum_lanes(sum_gu[row]);
    }
  }

  NYBBLE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const Floats less_mean_g = splat(static_cast<float>(-total_g[row] * inverse_length));
    const Floats less_mean_gu = splat(static_cast<float>(-total_gu[row] * inverse_length));
    for_each_vector(length, [&](int64_t i, auto access) {
      const Floats g = Elements::read(dy + row * length + i, access) * read_or(rows.scale, i, access, 1);
      Elements::write(dx + row * length + i, fma(u(row, i, access), less_mean_gu, g + less_mean_g) * r[row], access);
    });
  }
}

template <class Elements>
void differentiate_rows(const NormGradientRows& shared_rows) {
  const NormGradientRows rows = shared_rows;
  for (int64_t i = 0; i < rows.length; i += kLanes) {
    if (rows.dscale != nullptr) store(rows.dscale + i, Floats{});
    if (rows.dbias != nullptr) store(rows.dbias + i, Floats{});
  }
  const double inverse_length = 1 / static_cast<double>(rows.length);
  int64_t row = 0;
  for (; row + kGradientTileRows <= rows.rows; row += kGradientTileRows)
    differentiate_tile<Elements, kGradientTileRows>(rows, row, inverse_length);
  for (; row < rows.rows; ++row) differentiate_tile<Elements, 1>(rows, row, inverse_length);
}

void norm_backward(const NormGradientRows& rows) {
  with_elements(rows.type, [&]<class Elements>(Elements) { differentiate_rows<Elements>(rows); });
}

void add_blocks(const BlockSums& shared_sums) {
  using Doubles = double __attribute__((vector_size(2 * kVectorBytes)));
  const BlockSums sums = shared_sums;
  for_each_vector(sums.count, [&](int64_t i, auto access) {
    Doubles total{};
    if (!sums.is_first) __builtin_memcpy(&total, sums.totals + i, sizeof total);
    for (int64_t block = 0; block < sums.blocks; ++block)
      total += __builtin_convertvector(load(sums.sums + block * sums.stride + i), Doubles);
    __builtin_memcpy(sums.totals + i, &total, sizeof total);
    access.write(sums.y + i, __builtin_convertvector(total, Floats));
  });
}

}  // namespace

void add_norms(NormRoutines& routines) { routines = {norm_forward, norm_backward, add_blocks}; }

}  // namespace nybble::cpu::NYBBLE_ISA
