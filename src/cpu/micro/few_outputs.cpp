// Float products with so few output channels that they would leave most lanes idle. Lanes run along the depth or the
// width instead.
#include "cpu/micro/parts.h"
#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// The sums across lanes are shared by several rows.
template <int Outputs>
[[gnu::flatten]] void multiply_along_depth(const Strip& strip) {
  constexpr int kRows = kLanes / Outputs < 8 ? kLanes / Outputs : 8;
  const int64_t depth = strip.taps * strip.length;

  // The rows' outputs follow one another, and are written as one row.
  float factors[kLanes];
  float bias[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    factors[lane] = strip.destination.factors[lane % Outputs];
    bias[lane] = strip.destination.bias != nullptr ? strip.destination.bias[lane % Outputs] : 0;
  }
  Destination to = strip.destination;
  to.factors = factors;
  to.bias = bias;

  for (int64_t first = 0; first < strip.rows; first += kRows) {
    const int64_t rows = smaller<int64_t>(strip.rows - first, kRows);
    Floats sums[kRows * Outputs] = {};
    for (int64_t tap = 0; tap < strip.taps; ++tap) {
      const std::byte* const* const sources = strip.sources.entries + tap * strip.sources.stride + first;
      const float* const weights = reinterpret_cast<const float*>(strip.weights) + tap * strip.length;
      for_each_vector(strip.length, [&](int64_t k, auto access) {
        NYBBLE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const Floats x = access.read(reinterpret_cast<const float*>(sources[r < rows ? r : 0]) + k);
          NYBBLE_UNROLL
          for (int n = 0; n < Outputs; ++n)
            sums[r * Outputs + n] = fma(x, access.read(weights + n * depth + k), sums[r * Outputs + n]);
        }
      });
    }
    const Floats totals[1][1] = {
        {across_lanes_of_each([&](int lane) { return lane < kRows * Outputs ? sums[lane] : Floats{}; },
                              [](Floats a, Floats b) { return a + b; })}};
    to.columns = rows * Outputs;
    Epilogue<1>(to).write(totals, first * Outputs, 0);
  }
}

void multiply_few_outputs(const Strip& strip) {
  with_constant<kLanes / kLanesForEachFewOutput>(
      strip.destination.columns, [&]<int Outputs>(Constant<Outputs>) { multiply_along_depth<Outputs>(strip); });
}

template <int Outputs>
void multiply_along_width(const PlanarProduct& product, const Destination& to, int64_t first_output) {
  const int64_t depth = product.kernel_rows * product.kernel_width * product.channels;
  for (int64_t x = 0; x < product.length; x += kPlanarVectors * kLanes) {
    Floats sums[Outputs][kPlanarVectors] = {};
    const float* weights = product.weights + first_output * depth;
    for (int64_t row = 0; row < product.kernel_rows; ++row) {
      for (int64_t tap = 0; tap < product.kernel_width; ++tap) {
        const float* plane = product.lines[row] + x + tap * product.dilation;
        for (int64_t channel = 0; channel < product.channels; ++channel, plane += product.plane_stride, ++weights) {
          NYBBLE_UNROLL
          for (int v = 0; v < kPlanarVectors; ++v) {
            const Floats inputs = load(plane + v * kLanes);
            NYBBLE_UNROLL
            for (int n = 0; n < Outputs; ++n) sums[n][v] = fma(inputs, splat(weights[n * depth]), sums[n][v]);
          }
        }
      }
    }
    NYBBLE_UNROLL
    for (int n = 0; n < Outputs; ++n) {
      const int64_t output = first_output + n;
      const Floats bias = splat(to.bias != nullptr ? to.bias[output] : 0);
      NYBBLE_UNROLL
      for (int v = 0; v < kPlanarVectors; ++v)
        store(product.sums + output * product.sum_stride + x + v * kLanes,
              fma(sums[n][v], splat(to.factors[output]), bias));
    }
  }
}

void multiply_planes(const PlanarProduct& product, const Destination& to) {
  constexpr int kMostOutputs = 3;  // Their sums, weights and one input fill 16 registers.
  for_each_height<kMostOutputs>(to.columns, [&]<int Outputs>(Constant<Outputs>, int64_t first, int64_t end) {
    for (; first < end; first += Outputs) multiply_along_width<Outputs>(product, to, first);
  });
}

}  // namespace

void add_few_outputs(FloatRoutines& routines) {
  routines.multiply_few_outputs = multiply_few_outputs;
  routines.multiply_planes = multiply_planes;
}

}  // namespace nybble::cpu::NYBBLE_ISA
