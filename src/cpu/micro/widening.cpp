// Short groups of narrow codes to long blocks of 8-bit ones. A byte dot product is no quicker on narrow codes, and
// scaling its sums after every 32 weights takes a third of its time.
#include "cpu/micro/codes.h"
#include "cpu/micro/parts.h"
#include "cpu/micro/tile_sums.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int kMostMergedBlocks = kLongestBlock / kUnitDepth;

// byte = (code * slope + start) / 256, in 16 bits that wrap.
class ByteRamp {
 public:
  ByteRamp() = default;
  NYBBLE_INLINE ByteRamp(Floats slope, Floats start) : slope_(fixed_point(slope)), start_(fixed_point(start + 0.5f)) {}

  NYBBLE_INLINE Ints bytes_of(Ints codes) const {
    const auto pairs = as<UnsignedShorts>(codes);
    return as<Ints>(((pairs & 0xff) * slope_ + start_) >> 8 | (((pairs >> 8) * slope_ + start_) & 0xff00));
  }

 private:
  NYBBLE_INLINE static UnsignedShorts fixed_point(Floats x) {
    const auto bits = as<Words>(round_to_ints(x * 256));
    return as<UnsignedShorts>((bits & 0xffff) | bits << 16);
  }

  UnsignedShorts slope_;
  UnsignedShorts start_;
};

template <class Coding>
std::byte* widen_block(const Coding& coding, const std::byte* panel, const CodedFormat& format,
                       const BlockPlace* places, int merged, std::byte* slab) {
  constexpr float kHighestCode = (1 << Coding::kBits) - 1;
  PanelLevels levels[kMostMergedBlocks];  // With the weight of code 0 as the offset.
  Floats largest[kCodedPanelVectors] = {};
  for (int part = 0; part < merged; ++part) {
    levels[part] = read_levels(panel, places[part], format);
    NYBBLE_UNROLL
    for (int v = 0; v < kCodedPanelVectors; ++v) {
      const Floats lowest = levels[part].offset[v] -= levels[part].scale[v] * static_cast<float>(format.zero);
      largest[v] = max_or_nan(largest[v], max(abs(lowest), abs(lowest + levels[part].scale[v] * kHighestCode)));
    }
  }
  const Floats gains[] = {127 / max(largest[0], splat(kSmallestRoundable)),
                          127 / max(largest[1], splat(kSmallestRoundable))};
  for (int part = 0; part < merged; ++part) {
    ByteRamp ramps[kCodedPanelVectors];
    NYBBLE_UNROLL
    for (int v = 0; v < kCodedPanelVectors; ++v)
      ramps[v] = {levels[part].scale[v] * gains[v], levels[part].offset[v] * gains[v] + 128};
    const std::byte* unit = panel + places[part].codes;
    for (int left = format.units; left > 0; --left, unit += Coding::kBits * kVectorBytes) {
      Ints bytes[kUnitVectors];
      NYBBLE_UNROLL
      for (int vector = 0; vector < kUnitVectors; ++vector)
        bytes[vector] = DotFor<8>::prepare(ramps[vector % kCodedPanelVectors].bytes_of(coding.read(unit, vector)));
      slab = store_slab_unit(bytes, slab);
    }
  }
  return store_slab_levels({{largest[0] * (1.0f / 127), largest[1] * (1.0f / 127)}, {}}, slab);
}

void widen(const std::byte* panel, const CodedFormat& format, const BlockPlace* places, int merged, int64_t count,
           std::byte* slab) {
  with_codes(format, [&]<class Coding>(const Coding& coding) {
    if constexpr (Coding::kValueBits <= kMostWidenedBits) {
      for (int64_t block = 0; block < count; ++block)
        slab = widen_block(coding, panel, format, places + block * merged, merged, slab);
    }
  });
}

}  // namespace

void add_widening(CodedRoutines& routines) { routines.widen = widen; }

}  // namespace nybble::cpu::NYBBLE_ISA
