// Short groups of narrow codes to the weights of a byte product. A byte dot product is no quicker on narrow codes, and
// scaling its sums after every 32 weights takes a third of its time.
#include "cpu/micro/byte_product.h"
#include "cpu/micro/codes.h"
#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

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

template <int Vectors, class Coding>
[[gnu::noinline]] void widen_panel(const Coding& coding, const Widening& shared_job) {
  const Widening job = shared_job;  // The compiler knows that no store changes a local copy.
  const CodedFormat format = *job.format;
  const BlockPlace* place = job.places;
  std::byte* step = job.widened;
  for (int64_t tap = 0; tap < job.taps; ++tap) {
    for (const BlockSpan* span = job.spans; span != job.spans + job.span_count; ++span, ++place) {
      const PanelLevels levels = read_levels(job.panel, *place, format);
      ByteRamp ramps[Vectors];
      NYBBLE_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Floats gain = load(job.gains + v * kLanes);
        const Floats slope = levels.scale[v] * gain;
        ramps[v] = {slope, levels.offset[v] * gain - slope * static_cast<float>(format.zero)};
      }
      const std::byte* unit = job.panel + place->codes;
      for (int left = span->count; left > 0; left -= kUnitDepth, unit += coding.unit_bytes()) {
        Ints codes[kUnitVectors];
        NYBBLE_UNROLL
        for (int vector = 0; vector < kUnitVectors; ++vector) codes[vector] = coding.read(unit, vector);
        NYBBLE_UNROLL
        for (int first = 0; first < kUnitVectors; first += kCodedPanelVectors, step += job.step_bytes) {
          NYBBLE_UNROLL
          for (int v = 0; v < Vectors; ++v) store(step + v * kVectorBytes, ramps[v].bytes_of(codes[first + v]));
        }
      }
    }
  }
}

void widen(const Widening& job) {
  with_codes(*job.format, [&]<class Coding>(const Coding& coding) {
    if constexpr (Coding::kValueBits <= kMostWidenedBits)
      job.vectors == 1 ? widen_panel<1>(coding, job) : widen_panel<kCodedPanelVectors>(coding, job);
  });
}

}  // namespace

void add_widening(ByteProductRoutines& routines) { routines.widen = widen; }

}  // namespace nybble::cpu::NYBBLE_ISA
