// Windows that keep channels, or small groups of them, apart: convolution and pooling. Lanes are channels.
#include "cpu/micro/combine.h"
#include "cpu/micro/dot.h"
#include "cpu/micro/parts.h"
#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// It divides the sides of most classifiers' maps.
constexpr int kLongTile = 7;

// Each lane gets the `Member`th lane of its group.
template <int Group, int Member, int... Lane>
NYBBLE_INLINE Floats spread_member(Floats x, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (Lane / Group * Group + Member)...);
}

// Neighbouring outputs share their input pixels, so each is loaded once for all the taps that read it.
template <int KernelWidth, int Stride, int Group, int Member = 0, int Pixels, int Vectors, class Access>
NYBBLE_INLINE void add_kernel_row(const float* weights, int64_t weight_stride, const std::byte* const* sources,
                                  int64_t channel, Access access, Floats (&sums)[Pixels][Vectors]) {
  constexpr int kColumns = (Pixels - 1) * Stride + KernelWidth;
  // A column's address serves as many vectors as there are registers for their weights.
  constexpr int kTogether = (Pixels + KernelWidth) * Vectors + 2 <= kRegisters ? Vectors : 1;
  NYBBLE_UNROLL
  for (int first = 0; first < Vectors; first += kTogether) {
    Floats w[kTogether][KernelWidth];
    NYBBLE_UNROLL
    for (int i = 0; i < kTogether * KernelWidth; ++i) {
      const int v = i / KernelWidth;
      const int tap = i % KernelWidth;
      w[v][tap] = load(weights + (tap * Group + Member) * weight_stride + (first + v) * kLanes);
    }
    NYBBLE_UNROLL
    for (int column = 0; column < kColumns; ++column) {
      const float* const pixel = reinterpret_cast<const float*>(sources[column]) + channel + first * kLanes;
      NYBBLE_UNROLL
      for (int v = 0; v < kTogether; ++v) {
        const Floats x = in_register(
            spread_member<Group, Member>(access.read(pixel + v * kLanes), std::make_integer_sequence<int, kLanes>()));
        NYBBLE_UNROLL
        for (int p = 0; p < Pixels; ++p) {
          const int tap = column - p * Stride;
          if (tap >= 0 && tap < KernelWidth) sums[p][first + v] = fma(x, w[v][tap], sums[p][first + v]);
        }
      }
    }
  }
  if constexpr (Member + 1 < Group) {
    asm volatile("" ::: "memory");  // Keeping the pixels for the next member would spill the sums.
    add_kernel_row<KernelWidth, Stride, Group, Member + 1>(weights, weight_stride, sources, channel, access, sums);
  }
}

template <int KernelWidth, int Stride, int Group, int Pixels = kDepthwisePixels, int Vectors, class Access>
NYBBLE_INLINE void depthwise_tile(const DepthwiseRun& run, const Epilogue<Vectors>& epilogue, int64_t line,
                                  int64_t pixel, int64_t channel, Access access) {
  Floats sums[Pixels][Vectors];
  NYBBLE_UNROLL
  for (int i = 0; i < Pixels * Vectors; ++i) sums[i / Vectors][i % Vectors] = Floats{};

  const std::byte* const* sources = run.sources.entries + line * run.line_entries + pixel * Stride;
  const float* weights = run.weights + channel;
  for (int64_t row = 0; row < run.kernel_rows;
       ++row, sources += run.sources.stride, weights += KernelWidth * Group * run.weight_stride)
    add_kernel_row<KernelWidth, Stride, Group>(weights, run.weight_stride, sources, channel, access, sums);
  const int pixels =
      Pixels > kDepthwisePixels ? Pixels : static_cast<int>(smaller<int64_t>(run.pixels - pixel, Pixels));
  epilogue.write(sums, (line * run.pixels + pixel) * run.destination.stride, run.destination.stride, pixels);
}

// Calls visit(Constant<vectors>, first channel, access).
template <class Visit>
NYBBLE_INLINE void for_each_channel_group(int64_t channels, const Visit& visit) {
  int64_t channel = 0;
  for (; channel + 2 * kLanes <= channels; channel += 2 * kLanes) visit(Constant<2>(), channel, WholeVector{});
  for (; channel < channels; channel += kLanes)
    visit(Constant<1>(), channel, PartVector{static_cast<int>(smaller<int64_t>(channels - channel, kLanes))});
}

// One line goes a whole pixel at a time, which is the order of memory.
template <int KernelWidth, int Stride, int Group = 1>
[[gnu::noinline, gnu::flatten]] void depthwise_by_pixels(const DepthwiseRun& shared_run) {
  const DepthwiseRun run = shared_run;  // The compiler knows that no store changes a local copy.
  for (int64_t pixel = 0; pixel < run.pixels; pixel += kDepthwisePixels) {
    for_each_channel_group(run.destination.columns, [&]<int Vectors>(Constant<Vectors>, int64_t channel, auto access) {
      depthwise_tile<KernelWidth, Stride, Group>(run, Epilogue<Vectors>(run.destination, channel), 0, pixel, channel,
                                                 access);
    });
  }
}

// Several lines are in the cache already, and this order prepares each epilogue once.
template <int KernelWidth, int Stride>
[[gnu::noinline, gnu::flatten]] void depthwise_by_channels(const DepthwiseRun& shared_run) {
  const DepthwiseRun run = shared_run;
  for_each_channel_group(run.destination.columns, [&]<int Vectors>(Constant<Vectors>, int64_t channel, auto access) {
    const Epilogue<Vectors> epilogue(run.destination, channel);
    for (int64_t line = 0; line < run.lines; ++line) {
      int64_t pixel = 0;
      for (; kRegisters == 32 && pixel + kLongTile <= run.pixels && run.pixels - pixel != 2 * kDepthwisePixels;
           pixel += kLongTile)
        depthwise_tile<KernelWidth, Stride, 1, kLongTile>(run, epilogue, line, pixel, channel, access);
      for (; pixel < run.pixels; pixel += kDepthwisePixels)
        depthwise_tile<KernelWidth, Stride, 1>(run, epilogue, line, pixel, channel, access);
    }
  });
}

template <int KernelWidth, int Stride>
void depthwise(const DepthwiseRun& run) {
  (run.lines == 1 ? depthwise_by_pixels<KernelWidth, Stride> : depthwise_by_channels<KernelWidth, Stride>)(run);
}

template <int KernelWidth, int Stride>
constexpr DepthwiseRoutine kDepthwise = {KernelWidth, Stride, 1, depthwise<KernelWidth, Stride>};

template <int Stride, int Group>
constexpr DepthwiseRoutine small_groups() {
  if constexpr (Group <= kLanes) return {3, Stride, Group, depthwise_by_pixels<3, Stride, Group>};
  return {};
}

[[gnu::flatten]] void pool(const PoolRuns& shared_runs) {
  const PoolRuns runs = shared_runs;
  with_combiner(runs.combine, [=]<class Combiner>(Combiner combine) {
    // Several vectors share each pass over the sources.
    const auto pool_vectors = [&]<int Vectors>(Constant<Vectors>, int64_t source, float* y, auto access) {
      Floats totals[Vectors];
      NYBBLE_UNROLL
      for (Floats& total : totals) total = splat(Combiner::kNeutral);
      for (int64_t tap = 0; tap < runs.taps; ++tap) {
        const float* const x = reinterpret_cast<const float*>(runs.sources[tap]) + source;
        NYBBLE_UNROLL
        for (int v = 0; v < Vectors; ++v) totals[v] = combine(access.read(x + v * kLanes), totals[v]);
      }
      NYBBLE_UNROLL
      for (int v = 0; v < Vectors; ++v) access.write(y + v * kLanes, totals[v] * runs.factor);
    };
    constexpr int kTogether = 4;
    for (int64_t run = 0; run < runs.runs; ++run) {
      const int64_t source = run * runs.source_stride;
      float* const y = runs.y + run * runs.count;
      int64_t done = 0;
      for (; done + kTogether * kLanes <= runs.count; done += kTogether * kLanes)
        pool_vectors(Constant<kTogether>(), source + done, y + done, WholeVector{});
      for_each_vector(runs.count - done, [&](int64_t i, auto access) {
        pool_vectors(Constant<1>(), source + done + i, y + done + i, access);
      });
    }
  });
}

}  // namespace

void add_depthwise_and_pooling(WindowRoutines& routines) {
  constexpr DepthwiseRoutine kAll[kDepthwiseRoutines] = {
      kDepthwise<1, 1>, kDepthwise<3, 1>,     kDepthwise<3, 2>,     kDepthwise<5, 1>,     kDepthwise<5, 2>,
      kDepthwise<7, 1>, small_groups<1, 4>(), small_groups<2, 4>(), small_groups<1, 8>(), small_groups<2, 8>()};
  for (int i = 0; i < kDepthwiseRoutines; ++i) routines.depthwise[i] = kAll[i];
  routines.pool = pool;
}

}  // namespace nybble::cpu::NYBBLE_ISA
