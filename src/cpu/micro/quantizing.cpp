// Floats, or a tensor's codes, to the activations of a byte product.
#include "cpu/micro/byte_dot.h"
#include "cpu/micro/codes.h"
#include "cpu/micro/grid_codes.h"
#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// Runs that are measured together are read again at once, from the level-1 cache.
constexpr int64_t kBatchFloats = 4096;

NYBBLE_INLINE Ints as_activations(Ints bytes) {
  return ByteDot::kLowestCode == 0 ? bytes : as<Ints>(as<Words>(bytes) ^ 0x80808080);
}

NYBBLE_INLINE void store_shorts(std::byte* address, Ints values) {
  using Narrow = int16_t __attribute__((vector_size(kVectorBytes / 2)));
  store(address, __builtin_convertvector(values, Narrow));
}

template <class Encode>
NYBBLE_INLINE void encode_run(const float* x, int64_t length, const Encode& encode, std::byte* codes) {
  if constexpr (ByteDot::kActivationBytes == 2) {
    for_each_vector(length, [&](int64_t i, auto access) { store_shorts(codes + 2 * i, encode(access.read(x + i))); });
  } else {
    int64_t done = 0;
    for (; done + 4 * kLanes <= length; done += 4 * kLanes) {
      const auto vector = [&](int v) { return encode(load(x + done + v * kLanes)); };
      store(codes + done, as_activations(pack_bytes(vector(0), vector(1), vector(2), vector(3))));
    }
    if (done + 2 * kLanes <= length) {
      const Ints first = encode(load(x + done));
      const Ints second = encode(load(x + done + kLanes));
      const Ints bytes = as_activations(pack_bytes(first, second, first, second));
      __builtin_memcpy(codes + done, &bytes, 2 * kLanes);
      done += 2 * kLanes;
    }
    for_each_vector(length - done, [&](int64_t i, auto access) {
      const Ints values = encode(access.read(x + done + i));
      const Ints bytes = as_activations(pack_bytes(values, values, values, values));
      __builtin_memcpy(codes + done + i, &bytes, kLanes);
    });
  }
}

// The floats' bits are compared, so that NaN is the most extreme and reaches the scale. As signed numbers the largest
// is the highest float, and as unsigned ones it is the lowest.
struct Extremes {
  Ints highest{};
  Words lowest = Words{} + 0x80000000;

  NYBBLE_INLINE void take(Ints high, Words low) {
    highest = high > highest ? high : highest;
    lowest = low > lowest ? low : lowest;
  }
  NYBBLE_INLINE void take(Floats x) { take(as<Ints>(x), as<Words>(x)); }
};

NYBBLE_INLINE Extremes extremes_by_lane(const float* x, int64_t length) {
  Extremes even;
  Extremes odd;
  int64_t done = 0;
  for (; done + 2 * kLanes <= length; done += 2 * kLanes) {
    even.take(load(x + done));
    odd.take(load(x + done + kLanes));
  }
  for_each_vector(length - done, [&](int64_t i, auto access) { even.take(access.read(x + done + i)); });
  even.take(odd.highest, odd.lowest);
  return even;
}

NYBBLE_INLINE const float* floats_of(const Quantizing& job, int64_t run) {
  return reinterpret_cast<const float*>(job.x + run * job.x_stride);
}

// A lane for each run.
struct RunLevels {
  Floats scale;
  Floats gain;
  Floats zero;

  NYBBLE_INLINE RunLevels(Ints highest, Words lowest, float code_range)
      : scale(as<Floats>(highest) * (1 / code_range) - as<Floats>(lowest) * (1 / code_range)),
        gain(scale >= kSmallestRoundable ? 1 / max(scale, splat(kSmallestRoundable)) : Floats{}),
        zero(max(round(-as<Floats>(lowest) * gain), Floats{})) {}
};

constexpr auto kLarger = [](auto a, auto b) { return a > b ? a : b; };

[[gnu::flatten]] ByteGrid find_grid(const float* x, int64_t count) {
  const Extremes found = extremes_by_lane(x, count);
  const RunLevels levels(across_lanes(found.highest, kLarger), across_lanes(found.lowest, kLarger), kLargestByte);
  return {levels.scale[0], levels.zero[0]};
}

constexpr int kAnyRunLength = 0;

// Up to kLanes runs share the passes across lanes and the division, whose latency would otherwise set the speed.
template <int Length>
[[gnu::flatten, gnu::noinline]] void quantize_runs(const Quantizing& shared_job) {
  const Quantizing job = shared_job;
  const int64_t length = Length == kAnyRunLength ? job.length : Length;
  const int64_t batch = smaller<int64_t>(kBatchFloats / (length + 1) + 1, kLanes);
  Extremes found[kLanes];
  for (int64_t first = 0; first < job.count; first += batch) {
    const int64_t count = smaller(batch, job.count - first);
    for (int64_t i = 0; i < count; ++i) found[i] = extremes_by_lane(floats_of(job, first + i), length);
    const RunLevels levels(across_lanes_of_each([&](int i) { return found[i].highest; }, kLarger),
                           across_lanes_of_each([&](int i) { return found[i].lowest; }, kLarger), ByteDot::kCodeRange);
    for (int64_t i = 0; i < count; ++i) {
      std::byte* const codes = job.codes + (first + i) * job.codes_stride;
      const auto encode = [gain = splat(levels.gain[i]), zero = splat(levels.zero[i])](Floats x) {
        return round_to_ints(fma(x, gain, zero));
      };
      encode_run(floats_of(job, first + i), length, encode, codes);
      job.runs[first + i] = {codes, levels.scale[i], levels.zero[i] + ByteDot::kLowestCode};
    }
  }
}

// The short runs of a network's first layers get straight-line code.
void quantize(const Quantizing& job) {
  switch (job.length) {
    case 16: return quantize_runs<16>(job);
    case 24: return quantize_runs<24>(job);
    case 32: return quantize_runs<32>(job);
    case 64: return quantize_runs<64>(job);
    default: return quantize_runs<kAnyRunLength>(job);
  }
}

// Calls write(x, length, codes). One grid serves all runs, so those that follow one another go as one.
template <class Write>
NYBBLE_INLINE void for_each_on_grid(const Quantizing& job, int64_t element_bytes, ByteGrid grid, const Write& write) {
  const bool are_joined =
      job.x_stride == job.length * element_bytes && job.codes_stride == job.length * ByteDot::kActivationBytes;
  if (are_joined) write(job.x, job.count * job.length, job.codes);
  for (int64_t run = 0; run < job.count; ++run) {
    std::byte* const codes = job.codes + run * job.codes_stride;
    if (!are_joined) write(job.x + run * job.x_stride, job.length, codes);
    job.runs[run] = {codes, grid.unit, grid.zero + ByteDot::kLowestCode};
  }
}

[[gnu::flatten]] void quantize_on_grid(const Quantizing& job, ByteGrid grid) {
  const GridEncoder encode(grid);
  for_each_on_grid(job, sizeof(float), grid, [&](const std::byte* x, int64_t length, std::byte* codes) {
    encode_run(reinterpret_cast<const float*>(x), length, encode, codes);
  });
}

[[gnu::flatten]] void copy_codes(const Quantizing& job, ByteGrid grid) {
  for_each_on_grid(job, 1, grid, [](const std::byte* x, int64_t length, std::byte* codes) {
    constexpr int kCodes = kVectorBytes / ByteDot::kActivationBytes;
    const auto convert = [](const std::byte* from) {
      if constexpr (ByteDot::kActivationBytes == 1) return as_activations(load<Ints>(from));
      using Narrow = uint8_t __attribute__((vector_size(kVectorBytes / 2)));
      return as<Ints>(__builtin_convertvector(load<Narrow>(from), Shorts));
    };
    for (; length >= kCodes; length -= kCodes, x += kCodes, codes += kVectorBytes) store(codes, convert(x));
    if (length == 0) return;
    std::byte last[kVectorBytes] = {};
    __builtin_memcpy(last, x, length);
    store(codes, convert(last));
  });
}

}  // namespace

void add_quantizing(ByteProductRoutines& routines) {
  routines.quantize = quantize;
  routines.find_grid = find_grid;
  routines.quantize_on_grid = quantize_on_grid;
  routines.copy_codes = copy_codes;
}

}  // namespace nybble::cpu::NYBBLE_ISA
