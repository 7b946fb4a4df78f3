// Codes to floats: into memory, or into registers for a few rows to multiply.
#include "cpu/micro/codes.h"
#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int kDecodingTileRows = 4;
constexpr int kDecodingAhead = 1024;

struct Float8Codes : Codes<8> {
  using Codes::Codes;
};

template <class Visit>
NYBBLE_INLINE void with_any_codes(const CodedFormat& format, Visit visit) {
  format.is_float8 ? visit(Float8Codes(format)) : with_codes(format, visit);
}

// Of each lane's lowest byte. A subnormal code is first taken for one with a leading 1, and is then the smaller of the
// two sizes. That way no subnormal float is ever multiplied, which some cores take a hundred cycles over.
NYBBLE_INLINE Floats float8_values(Words quads) {
  const auto as_normal = as<Floats>((quads << 25 >> 5) + (120 << 23));
  return with_sign_of(min(as_normal, fma(as_normal, splat(2), splat(-0x1p-6f))), as<Floats>(quads << 24));
}

// The weights of the lowest code of each quad.
template <class Coding>
NYBBLE_INLINE Floats lowest_weights(Words quads, Ints zero, const PanelLevels& levels, int v) {
  if constexpr (std::is_same_v<Coding, Float8Codes>) return float8_values(quads) * levels.scale[v];
  return fma(to_floats(as<Ints>(quads & 0xff) - zero), levels.scale[v], levels.offset[v]);
}

void decode(const std::byte* panel, const CodedFormat& format, BlockPlace place, int vectors, float* decoded,
            int64_t stride) {
  with_any_codes(format, [&]<class Coding>(const Coding& codes) {
    const PanelLevels levels = read_levels(panel, place, format);
    const Ints zero = Ints{} + format.zero;
    for (int unit = 0; unit < format.units; ++unit) {
      NYBBLE_UNROLL
      for (int vector = 0; vector < kUnitVectors; ++vector) {
        const int v = vector % kCodedPanelVectors;
        if (v >= vectors) continue;
        auto quad = as<Words>(codes.read(panel + place.codes + unit * codes.unit_bytes(), vector));
        float* target = decoded + (unit * kUnitDepth + vector / kCodedPanelVectors * 4) * stride + v * kLanes;
        for (int k = 0; k < 4; ++k, quad >>= 8, target += stride)
          store(target, lowest_weights<Coding>(quad, zero, levels, v));
      }
    }
  });
}

template <class Coding, int Rows>
[[gnu::noinline]] void decoding_tile(const Strip& strip, int64_t row, const CodedFormat& format,
                                     const BlockPlace* place, const BlockSpan* span) {
  const Coding codes(format);
  const Ints zero = Ints{} + format.zero;
  const float* x[Rows];
  NYBBLE_UNROLL
  for (int r = 0; r < Rows; ++r) x[r] = reinterpret_cast<const float*>(strip.sources.entries[row + r]);
  Floats sums[Rows][kCodedPanelVectors] = {};
  for (int64_t k = 0; k < strip.length; ++place, ++span) {
    const PanelLevels levels = read_levels(strip.weights, *place, format);
    const int64_t end = k + span->count;
    for (uint32_t quad = 0; k < end; ++quad) {
      const std::byte* const stream = strip.weights + place->codes;
      const std::byte* const unit = stream + quad / 4 * codes.unit_bytes();
      __builtin_prefetch(stream + kDecodingAhead + quad * Coding::kBits * kVectorBytes / 4);
      __builtin_prefetch(stream + kDecodingAhead + quad * Coding::kBits * kVectorBytes / 4 + kCacheLine);
      const auto first_vector = static_cast<int>(quad % 4 * kCodedPanelVectors);
      Words quads[] = {as<Words>(codes.read(unit, first_vector)), as<Words>(codes.read(unit, first_vector + 1))};
      NYBBLE_UNROLL
      for (int i = 0; i < 4; ++i, ++k) {
        if (k == end) break;
        NYBBLE_UNROLL
        for (int v = 0; v < kCodedPanelVectors; ++v) {
          const Floats weights = lowest_weights<Coding>(quads[v] >> (8 * i), zero, levels, v);
          NYBBLE_UNROLL
          for (int r = 0; r < Rows; ++r) sums[r][v] = fma(splat(x[r][k]), weights, sums[r][v]);
        }
      }
    }
  }
  Epilogue<kCodedPanelVectors>(strip.destination).write(sums, row * strip.destination.stride, strip.destination.stride);
}

void multiply_decoding(const Strip& strip, const CodedFormat& format, const BlockPlace* places,
                       const BlockSpan* spans) {
  with_any_codes(format, [&]<class Coding>(const Coding&) {
    for_each_tile<kDecodingTileRows>(strip.rows, [&]<int Rows>(Constant<Rows>, int64_t row) {
      decoding_tile<Coding, Rows>(strip, row, format, places, spans);
    });
  });
}

}  // namespace

void add_decoding(CodedRoutines& routines) {
  routines.decode = decode;
  routines.multiply_decoding = multiply_decoding;
}

}  // namespace nybble::cpu::NYBBLE_ISA
