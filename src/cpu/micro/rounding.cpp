// Floats to int8 blocks. As many blocks as a vector has lanes go together, so that they share the passes across lanes
// and the division, whose latency would otherwise set the speed.
#include "cpu/micro/codes.h"
#include "cpu/micro/dot.h"
#include "cpu/micro/outliers.h"
#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int kVectorsPerUnit = kUnitDepth / kLanes;

constexpr int kUsualLength = 32;
constexpr int kAnyLength = 0;

// Up to kLanes blocks, each with a whole block's floats to read.
template <int Length>
struct Batch {
  const float* x[kLanes];
  int used[kLanes];  // The rest of each is filling.
  int count;
  int any_length;
  std::byte* blocks;

  NYBBLE_INLINE int length() const { return Length == kAnyLength ? any_length : Length; }
  NYBBLE_INLINE std::byte* block(int index) const { return blocks + index * (int64_t{sizeof(BlockHeader)} + length()); }

  // Calls visit(the place of a unit in its block).
  template <class Visit>
  NYBBLE_INLINE void for_each_unit(const Visit& visit) const {
    if constexpr (Length == kUsualLength) {
      visit(0);
      visit(kUnitDepth);
    } else {
      for (int unit = 0; unit < length(); unit += kUnitDepth) visit(unit);
    }
  }
};

NYBBLE_INLINE const float* filled_up(const float* x, int used, int length, float* filled) {
  for (int i = 0; i < length; i += kLanes)
    store(filled + i, i < used ? load_first(x + i, smaller(used - i, kLanes)) : Floats{});
  return filled;
}

template <int Length, class Visit>
NYBBLE_INLINE void for_each_batch(const Rounding& shared_rounding, int any_length, const Visit& visit) {
  const Rounding rounding = shared_rounding;
  float filled[kLanes][kLongestBlock];
  Batch<Length> batch;
  batch.any_length = any_length;
  batch.blocks = rounding.blocks;
  const int length = batch.length();
  const BlockSpan* span = rounding.spans;
  const float* x = rounding.x;
  for (int64_t left = rounding.runs * rounding.span_count; left > 0; left -= kLanes) {
    batch.count = static_cast<int>(smaller<int64_t>(left, kLanes));
    for (int index = 0; index < batch.count; ++index) {
      const int used = span->count;
      batch.x[index] = used == length ? x : filled_up(x, used, length, filled[index]);
      batch.used[index] = used;
      x += used;
      if (++span == rounding.spans + rounding.span_count) span = rounding.spans;
    }
    visit(batch);
    batch.blocks = batch.block(batch.count);
  }
}

// `to_steps` gives a vector's values in steps of its block's scale, from the vector, the block and the place in it.
template <class Dot, int Length, class ToSteps>
NYBBLE_INLINE void store_batch(const Batch<Length>& batch, int zero, Floats scales, const ToSteps& to_steps) {
  constexpr bool kNegates = kNegatesOddActivations<Dot>;
  const Ints is_second = (lane_numbers(std::make_integer_sequence<int, kLanes>()) & (kNegates ? 1 : 2)) != 0;
  const auto store_codes = [&](int index) {
    Words sum{};
    if (index >= batch.count) return sum;
    const float* const x = batch.x[index];
    std::byte* const codes = batch.block(index) + sizeof(BlockHeader);
    batch.for_each_unit([&](int unit) {
      Ints values[kVectorsPerUnit];
      NYBBLE_UNROLL
      for (int v = 0; v < kVectorsPerUnit; ++v) {
        values[v] = to_steps(load(x + unit + v * kLanes), index, unit + v * kLanes);
        sum += as<Words>(values[v]);
        if constexpr (kNegates) values[v] = (values[v] ^ is_second) - is_second;
      }
      store_int8(codes + unit, values);
    });
    return is_second ? sum << 16 : sum;  // Both of a block's PairSums fit in 16 bits.
  };
  const Words both = across_lanes_of_each(store_codes, [](Words a, Words b) { return a + b; });
  const Ints first = as<Ints>(both << 16) >> 16;
  const Ints second = as<Ints>(both - as<Words>(first)) >> 16;
  const Floats totals = scales * to_floats(first + second);
  const Ints starts = Dot::start(zero, {first, second});
  for (int index = 0; index < batch.count; ++index) {
    std::byte* const header = batch.block(index);
    store(header + offsetof(BlockHeader, scale), scales[index]);
    store(header + offsetof(BlockHeader, sum), totals[index]);
    store(header + offsetof(BlockHeader, start), starts[index]);
  }
}

// As integers, NaN's bits are the largest of all, so it reaches the scale and then every output of the row.
template <bool WithDifferences, int Length>
NYBBLE_INLINE Floats largest_magnitudes(const Batch<Length>& batch) {
  const auto larger = [](Ints a, Ints b) { return a > b ? a : b; };
  const auto largest_by_lane = [&](int index) {
    Ints largest{};
    if (index >= batch.count) return largest;
    batch.for_each_unit([&](int unit) {
      NYBBLE_UNROLL
      for (int v = 0; v < kVectorsPerUnit; ++v) {
        const Floats x = load(batch.x[index] + unit + v * kLanes);
        Ints size = as<Ints>(abs(x));
        if constexpr (WithDifferences)
          size = larger(size, as<Ints>(abs(x - swap_lanes<1>(x, std::make_integer_sequence<int, kLanes>()))));
        largest = larger(largest, size);
      }
    });
    return largest;
  };
  return as<Floats>(across_lanes_of_each(largest_by_lane, larger));
}

// Gives whether there were any.
template <int Length>
NYBBLE_INLINE bool take_outliers(OutlierFinder& finder, Floats largest, Batch<Length>& batch,
                                 float (&rests)[kLanes][kLongestBlock]) {
  bool has_any = false;
  for (int index = 0; index < batch.count; ++index) {
    batch.x[index] = finder.take_from(batch.x[index], batch.length(), largest[index], rests[index]);
    has_any |= batch.x[index] == rests[index];
  }
  return has_any;
}

template <class Dot, int Length>
[[gnu::flatten]] void round_blocks(const Rounding& rounding, int any_length, int zero) {
  constexpr bool kWithDifferences = kNegatesOddActivations<Dot>;
  OutlierFinder finder(rounding);
  float without_outliers[kLanes][kLongestBlock];
  for_each_batch<Length>(rounding, any_length, [&](Batch<Length>& batch) {
    Floats largest{};
    bool is_known = false;
    if (rounding.outliers.first != nullptr) {
      largest = largest_magnitudes<false>(batch);
      is_known = !take_outliers(finder, largest, batch, without_outliers) && !kWithDifferences;
    }
    if (!is_known) largest = largest_magnitudes<kWithDifferences>(batch);
    float gains[kLanes];
    store(gains, largest >= kSmallestRoundable ? 127 / max(largest, splat(kSmallestRoundable)) : Floats{});
    store_batch<Dot>(batch, zero, largest * (1.0f / 127),
                     [&](Floats values, int index, int) { return round_to_ints(values * gains[index]); });
  });
}

void round_activations(const Rounding& rounding, const CodedFormat& format) {
  const int length = format.units * kUnitDepth;
  with_codes(format, [&]<class Coding>(const Coding&) {
    using Dot = DotFor<Coding::kValueBits>;
    (length == kUsualLength ? round_blocks<Dot, kUsualLength> : round_blocks<Dot, kAnyLength>)(rounding, length,
                                                                                               format.zero);
  });
}

template <class Dot>
[[gnu::flatten]] void snap_blocks(const Rounding& rounding, int length, int zero, ByteGrid grid) {
  const Floats unit = splat(grid.unit);
  const Floats lowest = splat(-grid.zero);
  const Floats highest = splat(kLargestByte - grid.zero);
  const Ints shift = round_to_ints(splat(grid.zero - 128));
  const Ints lanes = lane_numbers(std::make_integer_sequence<int, kLanes>());
  for_each_batch<kAnyLength>(rounding, length, [&](const Batch<kAnyLength>& batch) {
    store_batch<Dot>(batch, zero, unit, [&](Floats values, int index, int first) {
      const Ints steps = round_to_ints(clamp(values / unit, lowest, highest)) + shift;
      return first + kLanes <= batch.used[index] ? steps : steps & (lanes + first < batch.used[index]);
    });
  });
}

void snap_activations(const Rounding& rounding, const CodedFormat& format, ByteGrid grid) {
  with_codes(format, [&]<class Coding>(const Coding&) {
    snap_blocks<FullDotFor<Coding::kValueBits>>(rounding, format.units * kUnitDepth, format.zero, grid);
  });
}

}  // namespace

void add_rounding(CodedRoutines& routines) {
  routines.round_activations = round_activations;
  routines.snap_activations = snap_activations;
}

}  // namespace nybble::cpu::NYBBLE_ISA
