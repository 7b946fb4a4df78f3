// A float product with so few output channels that they would leave most lanes idle. Lanes run along the depth instead,
// and the sums across them are shared by several rows.
#include "cpu/micro/parts.h"
#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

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

}  // namespace

void add_few_outputs(FloatRoutines& routines) { routines.multiply_few_outputs = multiply_few_outputs; }

}  // namespace nybble::cpu::NYBBLE_ISA
