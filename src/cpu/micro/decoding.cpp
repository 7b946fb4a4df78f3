// Codes to floats.
#include "cpu/micro/codes.h"
#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

void decode(const std::byte* panel, const CodedFormat& format, BlockPlace place, int vectors, float* decoded,
            int64_t stride) {
  with_codes(format, [&]<class Coding>(const Coding& codes) {
    const PanelLevels levels = read_levels(panel, place, format);
    const Ints zero = Ints{} + format.zero;
    for (int unit = 0; unit < format.units; ++unit) {
      NYBBLE_UNROLL
      for (int vector = 0; vector < kUnitVectors; ++vector) {
        const int v = vector % kCodedPanelVectors;
        if (v >= vectors) continue;
        auto quad = as<Words>(codes.read(panel + place.codes + unit * Coding::kBits * kVectorBytes, vector));
        float* target = decoded + (unit * kUnitDepth + vector / kCodedPanelVectors * 4) * stride + v * kLanes;
        for (int k = 0; k < 4; ++k, quad >>= 8, target += stride) {
          store(target, fma(to_floats(as<Ints>(quad & 0xff) - zero), levels.scale[v], levels.offset[v]));
        }
      }
    }
  });
}

}  // namespace

void add_decoding(CodedRoutines& routines) { routines.decode = decode; }

}  // namespace nybble::cpu::NYBBLE_ISA
