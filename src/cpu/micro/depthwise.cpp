// Windows that keep channels apart: depthwise convolution and pooling. Lanes are channels.
#include "cpu/micro/combine.h"
#include "cpu/micro/parts.h"
#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// Neighbouring outputs share their input pixels, so each is loaded once for all the taps that read it.
template <int KernelWidth, int Stride, int Vectors, class Access>
NYBBLE_INLINE void add_kernel_row(const Floats (&weights)[KernelWidth], const std::byte* const* sources,
                                  int64_t channel, Access access, int v, Floats (&sums)[kDepthwisePixels][Vectors]) {
  constexpr int kColumns = (kDepthwisePixels - 1) * Stride + KernelWidth;
  NYBBLE_UNROLL
  for (int column = 0; column < kColumns; ++column) {
    const Floats x = (access.read(reinterpret_cast<const float*>(sources[column]) + channel + v * kLanes));
    NYBBLE_UNROLL
    for (int p = 0; p < kDepthwisePixels; ++p) {
      const int tap = column - p * Stride;
      if (tap >= 0 && tap < KernelWidth) sums[p][v] = fma(x, weights[tap], sums[p][v]);
    }
  }
}

template <int KernelWidth, int Stride, int Vectors, class Access>
NYBBLE_INLINE void depthwise_tile(const DepthwiseRun& run, const Epilogue<Vectors>& epilogue, int64_t line,
                                  int64_t pixel, int64_t channel, Access access) {
  Floats sums[kDepthwisePixels][Vectors];
  NYBBLE_UNROLL
  for (int i = 0; i < kDepthwisePixels * Vectors; ++i) sums[i / Vectors][i % Vectors] = Floats{};

  const std::byte* const* sources = run.sources.entries + line * run.line_entries + pixel * Stride;
  const float* weights = run.weights + channel;
  for (int64_t row = 0; row < run.kernel_rows;
       ++row, sources += run.sources.stride, weights += KernelWidth * run.weight_stride) {
    NYBBLE_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      Floats w[KernelWidth];
      NYBBLE_UNROLL
      for (int tap = 0; tap < KernelWidth; ++tap) w[tap] = load(weights + tap * run.weight_stride + v * kLanes);
      add_kernel_row<KernelWidth, Stride>(w, sources, channel, access, v, sums);
    }
  }
  const int pixels = static_cast<int>(smaller<int64_t>(run.pixels - pixel, kDepthwisePixels));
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
template <int KernelWidth, int Stride>
[[gnu::noinline, gnu::flatten]] void depthwise_by_pixels(const DepthwiseRun& shared_run) {
  const DepthwiseRun run = shared_run;  // The compiler knows that no store changes a local copy.
  for (int64_t pixel = 0; pixel < run.pixels; pixel += kDepthwisePixels) {
    for_each_channel_group(run.destination.columns, [&]<int Vectors>(Constant<Vectors>, int64_t channel, auto access) {
      depthwise_tile<KernelWidth, Stride>(run, Epilogue<Vectors>(run.destination, channel), 0, pixel, channel, access);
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
      for (int64_t pixel = 0; pixel < run.pixels; pixel += kDepthwisePixels)
        depthwise_tile<KernelWidth, Stride>(run, epilogue, line, pixel, channel, access);
    }
  });
}

template <int KernelWidth, int Stride>
void depthwise(const DepthwiseRun& run) {
  (run.lines == 1 ? depthwise_by_pixels<KernelWidth, Stride> : depthwise_by_channels<KernelWidth, Stride>)(run);
}

template <int KernelWidth, int Stride>
constexpr DepthwiseRoutine kDepthwise = {KernelWidth, Stride, depthwise<KernelWidth, Stride>};

void pool(Combine kind, SourceTable sources, int64_t taps, int64_t rows, int64_t channels, const float* factors,
          float* y) {
  with_combiner(kind, [=]<class Combiner>(Combiner combine) {
    for (int64_t row = 0; row < rows; ++row) {
      const Floats factor = splat(factors != nullptr ? factors[row] : 1);
      for_each_vector(channels, [=](int64_t channel, auto access) {
        Floats total = splat(Combiner::kNeutral);
        for (int64_t tap = 0; tap < taps; ++tap) {
          total = combine(
              access.read(reinterpret_cast<const float*>(sources.entries[tap * sources.stride + row]) + channel),
              total);
        }
        access.write(y + row * channels + channel, total * factor);
      });
    }
  });
}

}  // namespace

void add_depthwise_and_pooling(WindowRoutines& routines) {
  constexpr DepthwiseRoutine kAll[kDepthwiseRoutines] = {kDepthwise<1, 1>, kDepthwise<3, 1>, kDepthwise<3, 2>,
                                                         kDepthwise<5, 1>, kDepthwise<5, 2>, kDepthwise<7, 1>};
  for (int i = 0; i < kDepthwiseRoutines; ++i) routines.depthwise[i] = kAll[i];
  routines.pool = pool;
}

}  // namespace nybble::cpu::NYBBLE_ISA
