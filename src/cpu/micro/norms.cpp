// Layer norm and RMS norm, and their gradients.
#include "cpu/micro/float_types.h"
#include "cpu/micro/parts.h"
#include "cpu/micro/sums.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// A short row spends most of its time waiting for each sum, so each pass goes over a group of rows, whose waits
// overlap. A group stays in the level-1 cache.
constexpr int64_t kMostGroupRows = 16;
constexpr int64_t kGroupElements = 2048;
// Rows of a gradient that share each load of the scale and each update of dscale and dbias.
constexpr int kGradientTileRows = 4;

// Keeps memory busy during the passes that read from the cache. The address need not be valid.
NYBBLE_INLINE void fetch_ahead(const void* address) { __builtin_prefetch(address, 0, 2); }

template <class Access>
NYBBLE_INLINE Floats read_or(const float* values, int64_t i, Access access, float absent) {
  return values != nullptr ? access.read(values + i) : splat(absent);
}

template <class Elements>
NYBBLE_INLINE void normalise_group(const NormRows& rows, int64_t first_row, int64_t count, double inverse_length) {
  using Stored = typename Elements::Stored;
  const int64_t length = rows.length;
  const Stored* x = reinterpret_cast<const Stored*>(rows.x) + first_row * length;
  Stored* y = reinterpret_cast<Stored*>(rows.y) + first_row * length;
  const auto read = [=](int64_t row, int64_t i, auto access) { return Elements::read(x + row * length + i, access); };

  // The mean is two floats, since it may be far larger than the deviation. The second is the mean of what the first
  // leaves, which is exact for a constant row.
  float rough[kMostGroupRows] = {};
  float rest[kMostGroupRows] = {};
  float inverse_deviation[kMostGroupRows];
  for (int64_t row = 0; row < count && !rows.rms; ++row) {
    const double sum = sum_run(length, [&](int64_t i, auto access) { return read(row, i, access); });
    rough[row] = static_cast<float>(sum * inverse_length);
  }
  for (int64_t row = 0; row < count && !rows.rms; ++row) {
    const double sum = sum_run(length, [&](int64_t i, auto access) { return read(row, i, access) - rough[row]; });
    rest[row] = static_cast<float>(sum * inverse_length);
  }
  const auto centred = [&](int64_t row, int64_t i, auto access) {
    return (read(row, i, access) - rough[row]) - rest[row];
  };
  for (int64_t row = 0; row < count; ++row) {
    const double squares = sum_run(length, [&](int64_t i, auto access) {
      fetch_ahead(y + row * length + i);
      const Floats value = centred(row, i, access);
      return value * value;
    });
    inverse_deviation[row] = static_cast<float>(1 / __builtin_sqrt(squares * inverse_length + rows.epsilon));
  }

  for (int64_t row = 0; row < count; ++row) {
    for_each_vector(length, [&](int64_t i, auto access) {
      fetch_ahead(x + (count + row) * length + i);
      const Floats unit = centred(row, i, access) * inverse_deviation[row];
      const Floats result = fma(unit, read_or(rows.scale, i, access, 1), read_or(rows.bias, i, access, 0));
      Elements::write(y + row * length + i, result, access);
    });
    if (rows.mean != nullptr) rows.mean[first_row + row] = rough[row] + rest[row];
    if (rows.inverse_deviation != nullptr) rows.inverse_deviation[first_row + row] = inverse_deviation[row];
  }
}

template <class Elements>
void normalise_rows(const NormRows& shared_rows) {
  const NormRows rows = shared_rows;
  const double inverse_length = 1 / static_cast<double>(rows.length);
  const int64_t group = smaller(kGroupElements / (rows.length + 1) + 1, kMostGroupRows);
  for (int64_t first = 0; first < rows.rows; first += group)
    normalise_group<Elements>(rows, first, smaller(group, rows.rows - first), inverse_length);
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
      fetch_ahead(x + (Rows + row) * length + i);
      fetch_ahead(dy + (Rows + row) * length + i);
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
