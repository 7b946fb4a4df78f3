// Weighted sums of a table's rows. Each is summed in the order of its taps.
#include "cpu/micro/parts.h"
#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int kMostBlendedSums = 4;

NYBBLE_INLINE Floats widened(const float* x) { return load(x); }
NYBBLE_INLINE Floats widened(const uint8_t* x) { return to_floats(load_uint8(x)); }

// `Vectors` vectors of one result, from `column`.
template <int Vectors, class Element>
NYBBLE_INLINE void blend_columns(const Blending& job, const Element* table, int64_t entry, int64_t column, float* y) {
  Floats sums[Vectors] = {};
  for (int64_t tap = 0, place = entry; tap < job.taps; ++tap, place += job.entries) {
    const Element* const row = table + job.indices[place] * job.width + column;
    const Floats weight = splat(job.weights[place]);
    NYBBLE_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] += weight * widened(row + v * kLanes);
  }
  NYBBLE_UNROLL
  for (int v = 0; v < Vectors; ++v) store(y + column + v * kLanes, sums[v]);
}

template <class Element>
void blend_wide_rows(const Blending job) {
  for (int64_t index = 0; index < job.tables; ++index) {
    const Element* const table = reinterpret_cast<const Element*>(job.table) + index * job.length * job.width;
    for (int64_t entry = job.first; entry < job.first + job.count; ++entry) {
      float* const y = job.y + (index * job.entries + entry) * job.width;
      int64_t column = 0;
      for (; column + kMostBlendedSums * kLanes <= job.width; column += kMostBlendedSums * kLanes)
        blend_columns<kMostBlendedSums>(job, table, entry, column, y);
      // A last vector overlaps the one before it.
      for (; column < job.width; column += kLanes)
        blend_columns<1>(job, table, entry, smaller(column, job.width - kLanes), y);
    }
  }
}

// A few sums that share their taps, and whose elements lie `from_step` and `to_step` apart.
template <int Sums, class Element>
[[gnu::noinline]] void blend_scalars(const Blending job, const Element* table, int64_t from_step, float* y,
                                     int64_t to_step) {
  for (int64_t entry = job.first; entry < job.first + job.count; ++entry) {
    float sums[Sums] = {};
    for (int64_t tap = 0, place = entry; tap < job.taps; ++tap, place += job.entries) {
      const Element* const row = table + job.indices[place] * job.width;
      NYBBLE_UNROLL
      for (int s = 0; s < Sums; ++s) sums[s] += job.weights[place] * static_cast<float>(row[s * from_step]);
    }
    NYBBLE_UNROLL
    for (int s = 0; s < Sums; ++s) y[entry * job.width + s * to_step] = sums[s];
  }
}

// Several channels go together, or with a single one several tables.
template <class Element>
void blend_narrow_rows(const Blending& job) {
  const bool is_across_tables = job.width == 1;
  const int64_t runs = is_across_tables ? 1 : job.tables;
  const int64_t sums = is_across_tables ? job.tables : job.width;
  const int64_t from_step = is_across_tables ? job.length : 1;
  const int64_t to_step = is_across_tables ? job.entries : 1;
  for (int64_t run = 0; run < runs; ++run) {
    const Element* const table = reinterpret_cast<const Element*>(job.table) + run * job.length * job.width;
    float* const y = job.y + run * job.entries * job.width;
    for (int64_t first = 0; first < sums; first += kMostBlendedSums) {
      with_constant<kMostBlendedSums>(sums - first, [&]<int Sums>(Constant<Sums>) {
        blend_scalars<Sums>(job, table + first * from_step, from_step, y + first * to_step, to_step);
      });
    }
  }
}

void blend(const Blending& job) {
  if (job.width >= kLanes) return job.is_bytes ? blend_wide_rows<uint8_t>(job) : blend_wide_rows<float>(job);
  job.is_bytes ? blend_narrow_rows<uint8_t>(job) : blend_narrow_rows<float>(job);
}

}  // namespace

void add_blending(RowRoutines& routines) { routines.blend = blend; }

}  // namespace nybble::cpu::NYBBLE_ISA
