// For each run, with d the integer sum of code * weight:  total += scale * (d - zero * the run's sum of weights)
#include "cpu/micro/byte_dot.h"
#include "cpu/micro/grid_epilogue.h"
#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// The sums take three quarters of the registers.
constexpr int kByteTileRows = 6;
constexpr int kByteTileVectors = kRegisters / 8 * kVectorBytes / sizeof(ByteDot::Sum);
constexpr int kStepActivationBytes = 4;
constexpr int kStepVectorBytes = kLanes * ByteDot::kDepth;
constexpr bool kMayExtend = kStepVectorBytes < kVectorBytes;

template <int Rows, int Vectors>
class ByteSums {
 public:
  NYBBLE_INLINE ByteSums() {
    NYBBLE_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) sums_[i / Vectors][i % Vectors] = ByteDot::Sum{};
  }

  NYBBLE_INLINE void add_run(const ByteStrip& strip, int64_t run, const ByteRun* rows, Prefetcher& prefetcher) {
    if constexpr (kMayExtend) {
      if (strip.is_extended) return add_steps<true>(strip, run, rows, prefetcher);
    }
    add_steps<false>(strip, run, rows, prefetcher);
  }

  template <bool IsExtended>
  NYBBLE_INLINE void add_steps(const ByteStrip& strip, int64_t run, const ByteRun* rows, Prefetcher& prefetcher) {
    constexpr int kBytes = IsExtended ? kVectorBytes : kStepVectorBytes;
    const int64_t run_bytes = strip.steps * kStepActivationBytes;
    const std::byte* weights = strip.weights + run * strip.steps * Vectors * kBytes;
    const std::byte* ends[Rows];  // Counting up to zero from there saves the register that a bound would take.
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r) ends[r] = rows[r].codes + run_bytes;
    int64_t place = -run_bytes;
    do {
      Ints w[Vectors];
      NYBBLE_UNROLL
      for (int v = 0; v < Vectors; ++v, weights += kBytes)
        w[v] = IsExtended ? in_register(load<Ints>(weights)) : ByteDot::load_weights(weights);
      NYBBLE_UNROLL
      for (int r = 0; r < Rows; ++r) {
        asm("" : "+r"(ends[r]));  // GCC would keep some in vector registers.
        const Ints x = Ints{} + load<int32_t>(ends[r] + place);
        NYBBLE_UNROLL
        for (int v = 0; v < Vectors; ++v) sums_[r][v] = ByteDot::add(sums_[r][v], w[v], x);
      }
      prefetcher.turn();
      place += kStepActivationBytes;
    } while (place != 0);
  }

  // Gives each sum less its zero's part. `weight_sums` may be null if there are no zeros.
  NYBBLE_INLINE void finish(const ByteRun* levels, const float* weight_sums, Floats (&products)[Rows][Vectors]) const {
    NYBBLE_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      products[i / Vectors][i % Vectors] = to_floats(ByteDot::total(sums_[i / Vectors][i % Vectors]));
    if (weight_sums == nullptr) return;
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Floats zero = splat(levels[r].zero);
      NYBBLE_UNROLL
      for (int v = 0; v < Vectors; ++v) products[r][v] = fma(zero, -load(weight_sums + v * kLanes), products[r][v]);
    }
  }

 private:
  ByteDot::Sum sums_[Rows][Vectors];
};

// As the runs in the padding above and below an image are.
template <int Rows>
NYBBLE_INLINE bool are_all_zero(const ByteRun* rows) {
  NYBBLE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    if (load<uint32_t>(&rows[r].scale) != 0) return false;
  }
  return true;
}

template <int Rows, int Vectors>
NYBBLE_INLINE void multiply_with_shared_levels(const ByteStrip& strip, int64_t row, Prefetcher& prefetcher,
                                               Floats (&totals)[Rows][Vectors]) {
  ByteSums<Rows, Vectors> sums;
  const ByteRun* rows = strip.runs + row;
  for (int64_t run = 0; run < strip.run_count; ++run, rows += strip.rows) {
    if (strip.has_zeros || !are_all_zero<Rows>(rows)) sums.add_run(strip, run, rows, prefetcher);
  }
  const ByteRun* const levels = strip.shared_levels + row;
  sums.finish(levels, strip.has_zeros ? strip.weight_sums : nullptr, totals);
  NYBBLE_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) totals[i / Vectors][i % Vectors] *= levels[i / Vectors].scale;
}

template <int Rows, int Vectors>
NYBBLE_INLINE void multiply_run_by_run(const ByteStrip& strip, int64_t row, Prefetcher& prefetcher,
                                       Floats (&totals)[Rows][Vectors]) {
  Floats kept[Rows][Vectors];  // In memory, since the integer sums fill the registers.
  NYBBLE_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) kept[i / Vectors][i % Vectors] = Floats{};
  const ByteRun* rows = strip.runs + row;
  for (int64_t run = 0; run < strip.run_count; ++run, rows += strip.rows) {
    asm volatile("" : "+m"(kept));
    if (are_all_zero<Rows>(rows)) continue;
    ByteSums<Rows, Vectors> sums;
    sums.add_run(strip, run, rows, prefetcher);
    sums.finish(rows, strip.has_zeros ? strip.weight_sums + (1 + run) * strip.sums_stride : nullptr, totals);
    NYBBLE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Floats scale = splat(rows[r].scale);
      NYBBLE_UNROLL
      for (int v = 0; v < Vectors; ++v) kept[r][v] = fma(totals[r][v], scale, kept[r][v]);
    }
  }
  asm volatile("" : "+m"(kept));
  copy_tile(kept, totals);
}

template <int Rows, int Vectors, class Finish>
[[gnu::noinline]] void byte_tiles(const ByteStrip& strip, const Finish& epilogue, int64_t first, int64_t end,
                                  Prefetcher& shared_prefetcher) {
  const int64_t stride = strip.destination.stride;
  Prefetcher prefetcher = shared_prefetcher;
  for (int64_t row = first; row != end; row += Rows) {
    if (stride > Vectors * kLanes) {  // The processor foresees rows that follow one another.
      NYBBLE_UNROLL
      for (int r = 0; r < Rows; ++r) epilogue.prefetch((row + r) * stride);
    }
    Floats totals[Rows][Vectors];
    if (strip.shared_levels != nullptr || std::is_same_v<Finish, GridEpilogue<Vectors>>) {
      multiply_with_shared_levels(strip, row, prefetcher, totals);
    } else {
      multiply_run_by_run(strip, row, prefetcher, totals);
    }
    asm volatile("" ::: "memory");  // Loading the epilogue's constants any earlier would spill the sums.
    epilogue.write(totals, row * stride, stride);
  }
  shared_prefetcher = prefetcher;
}

template <int Vectors, class Finish>
NYBBLE_INLINE void multiply_with(const ByteStrip& strip, const Finish& epilogue) {
  Prefetcher prefetcher(strip, tile_count(strip.rows, kByteTileRows) * strip.run_count * strip.steps);
  for_each_height<kByteTileRows>(strip.rows, [&]<int Rows>(Constant<Rows>, int64_t first, int64_t end) {
    byte_tiles<Rows, Vectors>(strip, epilogue, first, end, prefetcher);
  });
}

void multiply_bytes(const ByteStrip& strip) {
  const Destination& to = strip.destination;
  with_constant<kByteTileVectors>(tile_count(to.columns, kLanes), [&]<int Vectors>(Constant<Vectors>) {
    if (to.grids != nullptr) return multiply_with<Vectors>(strip, GridEpilogue<Vectors>(to));
    multiply_with<Vectors>(strip, Epilogue<Vectors>(to));
  });
}

void extend(const std::byte* weights, int64_t count, std::byte* extended) {
  for (int64_t done = 0; done < count; done += kStepVectorBytes, extended += kVectorBytes)
    store(extended, ByteDot::load_weights(weights + done));
}

}  // namespace

void add_byte_products(ByteProductRoutines& routines) {
  routines.panel_width = kByteTileVectors * kLanes;
  routines.tile_rows = kByteTileRows;
  routines.step_depth = ByteDot::kDepth;
  routines.activation_bytes = ByteDot::kActivationBytes;
  routines.takes_plain_codes = ByteDot::kActivationBytes == 1 && ByteDot::kLowestCode == 0;
  routines.speed_over_floats = ByteDot::kSpeedOverFloats;
  routines.multiply = multiply_bytes;
  routines.extend = kMayExtend ? extend : nullptr;
}

}  // namespace nybble::cpu::NYBBLE_ISA
